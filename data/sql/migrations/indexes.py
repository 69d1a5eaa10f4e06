"""The indexes on tb_shop, built while others go on writing to it."""

from sqlalchemy import Connection, inspect, text

from shopql.data.sql.migrations.step import Step, statements

# Restoring a dump of tb_shop drops these with its triggers, so no revision owns them.
INDEXES = {"shopql_shop_type": ["type_id"], "shopql_shop_place": ["y", "x"]}

# A concurrent build that was cut short leaves an index behind that no query uses.
_UNFINISHED = text(
    "SELECT relname::text FROM pg_index JOIN pg_class ON oid = indexrelid "
    "WHERE indrelid = 'tb_shop'::regclass AND NOT indisvalid"
)
_PARTITIONS = text(
    "SELECT oid, relid::text, relnamespace::regnamespace::text "
    "FROM pg_partition_tree('tb_shop') JOIN pg_class ON oid = relid WHERE isleaf"
)
_OLDER_TRANSACTIONS = "the snapshot or the locks that a new index on tb_shop must outlast"


def steps(connection: Connection) -> list[Step]:
    return [step for name in _missing(connection) for step in _build(connection, name)]


def _missing(connection: Connection) -> list[str]:
    is_postgresql = connection.dialect.name == "postgresql"
    unfinished = set(connection.scalars(_UNFINISHED)) if is_postgresql else set()
    indexes = inspect(connection).get_indexes("tb_shop")
    present = [index["column_names"] for index in indexes if index["name"] not in unfinished]
    return [
        name
        for name, columns in INDEXES.items()
        if not any(other[: len(columns)] == columns for other in present)
    ]


def _build(connection: Connection, name: str) -> list[Step]:
    columns, lines = ", ".join(INDEXES[name]), [f"Added index {name}"]
    if connection.dialect.name == "postgresql":
        # The other two databases end each index with the primary key unasked.
        return _build_concurrently(connection, name, f"{columns}, id", lines)
    create = f"CREATE INDEX {name} ON tb_shop ({columns})"
    if connection.dialect.name == "mysql":
        # With LOCK=NONE, MySQL refuses if it would have to stop writers for the whole build.
        return [Step(statements(f"{create} LOCK=NONE"), "tb_shop", lines)]
    return [Step(statements(f"DROP INDEX IF EXISTS {name}", create), "tb_shop", lines)]


def _build_concurrently(
    connection: Connection, name: str, columns: str, lines: list[str]
) -> list[Step]:
    def build(index: str, table: str, schema_prefix: str, lines: list[str]) -> Step:
        run = statements(
            f"DROP INDEX CONCURRENTLY IF EXISTS {schema_prefix}{index}",
            f"CREATE INDEX CONCURRENTLY {index} ON {table} ({columns})",
        )
        return Step(run, _OLDER_TRANSACTIONS, lines, concurrent=True)

    kind = connection.scalar(
        text("SELECT relkind::text FROM pg_class WHERE oid = 'tb_shop'::regclass")
    )
    if kind != "p":
        return [build(name, "tb_shop", "", lines)]
    # A partitioned table cannot be indexed concurrently, but each partition can. The index on
    # the whole table then takes theirs over, and has nothing left to build.
    partitions = connection.execute(_PARTITIONS)
    return [
        *(build(f"{name}_{oid}", table, f"{schema}.", []) for oid, table, schema in partitions),
        Step(statements(f"CREATE INDEX {name} ON tb_shop ({columns})"), "tb_shop", lines),
    ]
