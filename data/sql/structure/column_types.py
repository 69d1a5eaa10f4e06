"""The declared types of a table's columns, and which kinds of own field each type can hold."""

import re

from sqlalchemy import TextClause, text

from shopql.data.columns import Kind

# These read the database's own catalogue, and so do not wait for a lock on the table.
_COLUMNS = {
    "sqlite": "SELECT name, type FROM pragma_table_xinfo(:table)",
    "postgresql": (
        "SELECT attname::text, format_type(coalesce(nullif(typbasetype, 0), atttypid), NULL) "
        "FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid "
        "WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped "
        "AND has_column_privilege(attrelid, attnum, 'SELECT') ORDER BY attnum"
    ),
    "mysql": (
        "SELECT column_name, column_type FROM information_schema.columns "
        "WHERE table_schema = DATABASE() AND table_name = :table ORDER BY ordinal_position"
    ),
}

_DIGESTS = {
    "postgresql": (
        f"SELECT (SELECT md5(string_agg(c::text, '')) FROM ({_COLUMNS['postgresql']}) AS c), "
        "(SELECT md5(string_agg(f::text, '' ORDER BY f.position)) FROM shopql_field AS f), "
        "(SELECT word || ' ' || column_name FROM shopql_hiding)"
    ),
    "mysql": (
        "SELECT (SELECT sum(crc32(json_array(ordinal_position, column_name, column_type))) "
        "FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = :table), "
        "(SELECT sum(crc32(json_array("
        "f.position, name, column_name, kind, description, searchable, private, "
        "real_column, real_kind"
        "))) FROM shopql_field AS f), (SELECT concat(word, ' ', column_name) FROM shopql_hiding)"
    ),
}

# Each pattern is tried against the start of the declared type, and the first match wins. SQLite
# and MySQL have no real booleans, so services keep theirs in any column of whole numbers.
_KINDS: dict[str, dict[str, tuple[Kind, ...]]] = {
    "sqlite": {
        r"bool": (Kind.BOOLEAN,),
        r".*int": (Kind.INTEGER, Kind.BOOLEAN),
        r".*(char|clob|text)": (Kind.TEXT, Kind.LIST),
        r"json$": (Kind.LIST,),
        r".*(real|floa|doub)|numeric|decimal": (Kind.FLOAT,),
        r"$|any$": (Kind.TEXT, Kind.INTEGER, Kind.FLOAT, Kind.BOOLEAN, Kind.LIST),
    },
    "postgresql": {
        r"boolean$": (Kind.BOOLEAN,),
        r"(smallint|integer|bigint)$": (Kind.INTEGER,),
        r"(text|citext|character|character varying)$": (Kind.TEXT, Kind.LIST),
        r"jsonb?$": (Kind.LIST,),
        r"(real|double precision|numeric)$": (Kind.FLOAT,),
    },
    "mysql": {
        r"bit\(1\)": (Kind.BOOLEAN,),
        r"tinyint\(1\)": (Kind.BOOLEAN, Kind.INTEGER),
        r"(tiny|small|medium|big)?int\b": (Kind.INTEGER, Kind.BOOLEAN),
        r"(var)?char|(tiny|medium|long)?text": (Kind.TEXT, Kind.LIST),
        r"enum": (Kind.TEXT,),
        r"json": (Kind.LIST,),
        r"float|double|decimal": (Kind.FLOAT,),
    },
}


def declared_types(dialect: str, table: str) -> TextClause:
    """A query for the name and the declared type of each of the table's columns."""
    return text(_COLUMNS[dialect]).bindparams(table=table)


def layout_digest(dialect: str, table: str) -> TextClause:
    """A query for a few bytes that change with the columns, the own fields and the hiding rule."""
    return text(_DIGESTS[dialect]).bindparams(table=table)


def kinds_that_fit(dialect: str, declared: str) -> tuple[Kind, ...]:
    """The kinds that can be both read from and written to such a column, the likeliest first."""
    patterns = _KINDS[dialect].items()
    return next((kinds for pattern, kinds in patterns if re.match(pattern, declared.lower())), ())
