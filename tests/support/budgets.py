"""For tests that use the planner or an executor without a server."""

from shopql.server.plans.budget import Budget
from shopql.server.plans.pacing.pacer import Pacer


class UnpacedBudget(Budget):
    """Lets long work be called directly, where it cannot pause."""

    def __init__(self, pacer=None):
        super().__init__(pacer or Pacer())

    def require_pacing(self):
        pass
