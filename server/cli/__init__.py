"""The `shopql` command."""
