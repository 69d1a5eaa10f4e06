"""The SQL types that the models need besides SQLModel's own."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.sql.operators import is_comparison
from sqlmodel.sql.sqltypes import UTCDateTime


class Id(sa.BigInteger):
    """The id of a shop or a type. The API sends it as a string."""


class TextList(sa.Text):
    """Texts that are joined with commas. The API shows them as a list."""


class _SqliteTime(UTCDateTime):
    """SQLite has no type for times. It holds text, in UTC unless the text has an offset."""

    impl = sa.Text  # type: ignore[assignment]
    cache_ok = True

    def __init__(self) -> None:
        sa.TypeDecorator.__init__(self)

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> Any:
        in_utc = super().process_bind_param(value, dialect)
        return in_utc and in_utc.replace(tzinfo=None).isoformat(" ", "milliseconds")

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> datetime | None:
        return super().process_result_value(value and datetime.fromisoformat(value), dialect)


class _PostgresqlTime(UTCDateTime):
    """PostgreSQL converts between instants and wall-clock times in the session's zone."""

    cache_ok = True

    def column_expression(self, column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return sa.type_coerce(sa.cast(column, sa.DateTime(timezone=True)), self)


class _MysqlTime(UTCDateTime):
    """MySQL shows and takes every time as a wall-clock time in the session's zone."""

    cache_ok = True

    def column_expression(self, column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
        return sa.type_coerce(_convert(column, "@@session.time_zone", "'+00:00'"), self)

    def bind_expression(self, value: sa.BindParameter[Any]) -> sa.ColumnElement[Any]:
        return _convert(sa.func.timestamp(value), "'+00:00'", "@@session.time_zone")


def _convert(time: sa.ColumnElement[Any], source: str, target: str) -> sa.ColumnElement[Any]:
    """MySQL's CONVERT_TZ silently leaves a time outside the years 1970 to 2037 as it is. So this
    finds the zones' difference at the nearest time within those years, and adds that.
    """
    sql: Any = sa.literal_column
    nearest = sa.func.least(
        sa.func.greatest(time, sql("TIMESTAMP'1970-01-03 00:00:00'")),
        sql("TIMESTAMP'2038-01-01 00:00:00'"),
    )
    converted = sa.func.convert_tz(nearest, sql(source), sql(target))
    seconds = sa.func.timestampdiff(sql("SECOND"), nearest, converted)
    return sa.func.timestampadd(sql("SECOND"), seconds, time)


class _Comparable(FunctionElement[datetime]):
    """A time in a comparison. SQLite compares text, so there each is first spelt in one way."""

    inherit_cache = True


@compiles(_Comparable)
def _compile(time: _Comparable, compiler: Any, **options: Any) -> Any:
    if compiler.dialect.name == "sqlite":
        return compiler.process(sa.func.strftime("%Y-%m-%d %H:%M:%f", *time.clauses), **options)
    return compiler.process(*time.clauses, **options)


class _Time(UTCDateTime):
    cache_ok = True

    class comparator_factory(UTCDateTime.Comparator[datetime]):
        def operate(self, op: Any, *others: Any, **options: Any) -> Any:
            compared: Any = super().operate(op, *others, **options)
            if is_comparison(op):
                compared.left = _Comparable(compared.left)
                if isinstance(compared.right, sa.ColumnClause):
                    compared.right = _Comparable(compared.right)
            return compared


Time: Any = (
    _Time()
    .with_variant(_SqliteTime(), "sqlite")
    .with_variant(_PostgresqlTime(), "postgresql")
    .with_variant(_MysqlTime(), "mysql", "mariadb")
)
"""Takes a datetime that has a zone, and gives one in UTC.

shopql's own tables hold instants, but another service's may hold wall-clock times with no zone.
The database converts those, so the session must be in the zone that the service writes them in.
"""
