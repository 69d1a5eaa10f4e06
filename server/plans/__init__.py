"""Compiled plans: a fast executor for any Strawberry schema. No code is generated.

Once for each document, `planner.py` has it parsed and validated (`document.py`), and turned
(`compiler.py`) into a tree of plain objects (`nodes.py`).

For each request, `variables.py` coerces the variables and `execution.py` walks that tree. It gets a
value in the quickest of three ways: as JSON kept from an earlier request (`renderings.py`), from
the object's attributes (`projection.py`), or from the field's resolver (`calls.py`). Under the
hooks of schema extensions (`server/extensions.py`), it takes only the last way.

All of this is charged to the request's `budget.py`, and gives way to others (`scheduling/`).

The replies are those of Strawberry's own executor, as test_equal_to_strawberry.py checks, but:

- When several fields fail beneath one null, a different one of those errors may be reported.
- When an error nulls an object, resolvers already called for it are awaited, not cancelled.
- There are no subscriptions, `@defer` or `@stream`.
- A list may leave out the items that fail (`failed_items.py`).
"""
