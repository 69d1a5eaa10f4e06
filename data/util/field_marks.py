"""Keys for a field's `metadata`, by which the schema tells the executor about that field."""

LEAVE_OUT_FAILED_ITEMS = "leave_out_failed_items"
"""See `server/plans/failed_items.py`."""

SAME_FOR_EVERY_REQUEST = "same_for_every_request"
"""See `server/plans/renderings.py`."""
