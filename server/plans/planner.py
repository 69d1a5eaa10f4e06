"""From a request's text to something ready to run, compiling each document only once."""

from typing import Any

import strawberry

from shopql.data.util.memo import Memo
from shopql.server.internals.strawberry import core_schema
from shopql.server.plans.budget import Budget
from shopql.server.plans.compiler import Compiler
from shopql.server.plans.document import Document, InvalidOperation, Rules
from shopql.server.plans.nodes import Run

PLAN_BYTES = 16 * 2**20


class Planner:
    """Outside `budget.pausable` its methods raise MustBePausable, unless all is known from before.

    Whatever they make is stored only when whole, so they may be stopped at any checkpoint.
    """

    def __init__(
        self, schema: strawberry.Schema, more_rules: Rules = (), *, has_hooks: bool = False
    ) -> None:
        """A document's verdict is remembered, so `more_rules` must not depend on the request."""
        self.schema = schema
        self.has_hooks = has_hooks
        self._more_rules = more_rules
        self._documents: Memo[str, Document] = Memo(PLAN_BYTES)

    def document(self, text: str, budget: Budget) -> Document:
        document = self._documents.get(text)
        if document is None:
            budget.require_pausable()
            document = Document(core_schema(self.schema), text, self._more_rules, budget.checkpoint)
            self._documents.keep(text, document, document.size)
        if document.text not in budget.documents:
            budget.spend_document(document.text, document.tokens)
        return document

    def prepare(
        self, document: Document, name: str | None, sent: dict[str, Any], budget: Budget
    ) -> Run:
        """Raises InvalidOperation if this operation cannot run, or RequestOverLimit if none can."""
        operation = document.operations.get(name)
        if operation is None:
            budget.require_pausable()
            operation = document.operation(name)

        variables: Any = None if budget.is_large else operation.variables.coerce_quickly(sent)
        if variables is None:
            budget.require_pausable()
            variables = operation.variables.coerce(sent, budget.checkpoint)
            if isinstance(variables, list):
                raise InvalidOperation.of(*variables)

        booleans = operation.variables.booleans
        choice = tuple(map(variables.get, booleans)) if booleans else ()
        plan = operation.plans.get(choice)
        if plan is None:
            budget.require_pausable()
            compiler = Compiler(operation, variables, budget.checkpoint, has_hooks=self.has_hooks)
            plan = operation.plans[choice] = compiler.plan()
            self._documents.charge(compiler.size + 8 * len(choice))

        if plan.mutations:
            budget.spend_mutations(plan.mutations)
        return Run(operation, operation.is_mutation, plan, variables)
