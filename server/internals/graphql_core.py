"""The parts of graphql-core's executor that plans use too.

Plans differ from graphql-core's executor, the reference, in these ways:

- They await values in the order of the document, not as each becomes ready. When several fields
  fail beneath one null, they may therefore report a different one of those errors.
- When an error nulls an object, resolvers already called for it are awaited, not cancelled.
- They run no subscriptions, `@defer` or `@stream`. A list cannot be an asynchronous iterator, and
  `is_type_of` and `resolve_type` cannot be `async`.
- A list may leave out the items that fail (see `plans/failed_items.py`).

tests/server/plans/test_equal_to_strawberry.py checks that their replies are otherwise the same.
"""

from graphql.execution.collect_fields import (
    CollectedFields,
    FieldDetails,
    FragmentDetails,
    collect_fields,
    collect_subfields,
)
from graphql.execution.get_variable_signature import (
    GraphQLVariableSignature,
    get_variable_signature,
)
from graphql.execution.values import VariableValues, VariableValueSource
from graphql.pyutils import Path, inspect, is_iterable
from graphql.utilities.coerce_input_value import coerce_default_value

__all__ = [
    "CollectedFields",
    "FieldDetails",
    "FragmentDetails",
    "GraphQLVariableSignature",
    "Path",
    "VariableValueSource",
    "VariableValues",
    "coerce_default_value",
    "collect_fields",
    "collect_subfields",
    "get_variable_signature",
    "inspect",
    "is_iterable",
]
