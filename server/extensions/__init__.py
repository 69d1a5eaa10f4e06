"""Running operations through Strawberry's own executor, which its schema extensions need.

The planner still sees each operation first (`prepared.py`), and Strawberry is handed its work
(`handover.py`). So the limits on documents hold as they do for plans, and a document is parsed and
validated only once. Execution is charged to the same budget as a plan's (`execution.py`).
"""
