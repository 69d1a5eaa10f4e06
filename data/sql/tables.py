"""The tables, as queries see them. The migrations define them in the database."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import BigInteger, DateTime, Dialect, Double, Text, TypeDecorator
from sqlalchemy.types import TypeEngine
from sqlmodel import Field, SQLModel


class Instant(TypeDecorator[datetime]):
    """Takes an aware datetime and stores it in UTC, the zone of every session."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        # As text, a malformed time fails its own row and not the whole query.
        return Text() if dialect.name == "sqlite" else self.impl_instance

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | str | None:
        if value is None or dialect.name == "postgresql":
            return value
        utc = value.astimezone(UTC)
        return f"{utc.date().isoformat()} {utc.time().isoformat('milliseconds')}"


class ShopRow(SQLModel, table=True):
    """Its columns are in the order of `records.Shop`."""

    __tablename__ = "tb_shop"

    id: int | None = Field(default=None, primary_key=True, sa_type=BigInteger)
    name: str
    type_id: int | None = Field(default=None, sa_type=BigInteger)
    images: str | None = None
    area: str | None = None
    address: str | None = None
    x: float | None = Field(default=None, sa_type=Double)
    y: float | None = Field(default=None, sa_type=Double)
    avg_price: int | None = Field(default=None, sa_type=BigInteger)
    sold: int | None = None
    comments: int | None = None
    score: int | None = None
    open_hours: str | None = None
    create_time: datetime | None = Field(default=None, sa_type=Instant)
    update_time: datetime | None = Field(default=None, sa_type=Instant)


class ShopTypeRow(SQLModel, table=True):
    __tablename__ = "tb_shop_type"

    id: int | None = Field(default=None, primary_key=True, sa_type=BigInteger)
    name: str | None = None
    icon: str | None = None
    sort: int | None = None
    create_time: datetime | None = Field(default=None, sa_type=Instant)
    update_time: datetime | None = Field(default=None, sa_type=Instant)


class ChangeRow(SQLModel, table=True):
    """A trigger's note that a shop changed, or with no `shop_id`, that a type did."""

    __tablename__ = "shopql_change"

    id: int = Field(primary_key=True, sa_type=BigInteger)
    shop_id: int | None = Field(sa_type=BigInteger)
    position: int | None = Field(sa_type=BigInteger)


class LogRow(SQLModel, table=True):
    """The one row that describes the change log. See `changelog`."""

    __tablename__ = "shopql_log"

    id: int = Field(primary_key=True)
    epoch: str
    head: int = Field(sa_type=BigInteger)
    pruned: int = Field(sa_type=BigInteger)
    keep_seconds: int = Field(sa_type=BigInteger)
    marked_position: int = Field(sa_type=BigInteger)
    marked_at: int = Field(sa_type=BigInteger)


shops = SQLModel.metadata.tables["tb_shop"]
shop_types = SQLModel.metadata.tables["tb_shop_type"]
changes = SQLModel.metadata.tables["shopql_change"]
log = SQLModel.metadata.tables["shopql_log"]
