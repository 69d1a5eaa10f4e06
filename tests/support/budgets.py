"""For tests that use the planner or an executor without a server."""

from shopql.server.plans.budget import Budget
from shopql.server.scheduling.scheduler import Scheduler


class UnpacedBudget(Budget):
    """Lets long work be called directly, where it cannot pause."""

    def __init__(self, scheduler=None):
        super().__init__(scheduler or Scheduler())

    def require_pausable(self):
        pass


def scheduler_with(processor_time, wall_time):
    scheduler = Scheduler()
    scheduler.processor_time, scheduler.wall_time = processor_time, wall_time
    return scheduler


def prepare(planner, text, name=None, variables=None, budget=None):
    budget = budget or UnpacedBudget()
    return planner.prepare(planner.document(text, budget), name, variables or {}, budget)
