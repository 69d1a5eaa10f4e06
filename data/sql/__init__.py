"""The database: connections, tables, queries and the change log."""
