"""Finding shops by type, name and place."""
