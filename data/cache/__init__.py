"""Redis: the connection, and the values that are kept there."""
