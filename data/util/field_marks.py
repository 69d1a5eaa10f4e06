"""Keys for a field's `metadata`, by which the schema tells the executor about that field."""

LEAVE_OUT_FAILED_ITEMS = "leave_out_failed_items"
"""See `server/plans/failed_items.py`."""

SAME_FOR_EVERY_REQUEST = "same_for_every_request"
"""See `server/plans/renderings.py`."""

TAKES_ARGUMENTS_AS_SENT = "takes_arguments_as_sent"
"""The arguments need no conversion by Strawberry, and the resolver changes nothing within them."""

TYPE_OF_KEPT_JSON = "type_of_kept_json"
"""For a list of a union: the name of the member that every item which keeps JSON belongs to."""
