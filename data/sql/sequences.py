"""PostgreSQL's sequences, which take no notice of an id that a row was given by other means."""


def skip_taken_ids(table: str) -> str:
    """A statement that moves the table's sequence past its highest id, and never back."""
    return (
        "SELECT setval(sequence, highest) FROM "
        f"(SELECT pg_get_serial_sequence('{table}', 'id')::regclass AS sequence, "
        f"max(id) AS highest FROM {table}) AS ids "
        "WHERE highest > coalesce(pg_sequence_last_value(sequence), 0)"
    )
