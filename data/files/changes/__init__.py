"""Working out what a file changes in the table, and then changing it."""
