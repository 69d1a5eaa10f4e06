"""The catalogue's two tables as SQLModel models. This is where their columns are defined.

The records in `records.py`, the store's queries, the rules for writes, the import's parsers and
the API's fields are all made from these two classes. An application can also read and write them
in a `Session` of its own: see `engines.py`.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Boolean, FetchedValue, Float, Integer, Table
from sqlalchemy.orm import registry
from sqlmodel import AutoString, Field, SQLModel

from shopql.data.columns import MAX_INT, NO_LIMITS, Column, Kind
from shopql.data.model_types import Id, TextList, Time


class Row(SQLModel, registry=registry()):
    """With a registry of their own, these models cannot clash with an application's models."""

    # What the database fills in is fetched with the INSERT, as an AsyncSession cannot do so later.
    __mapper_args__ = {"eager_defaults": True}


class ShopRow(Row, table=True):
    __tablename__ = "tb_shop"

    id: int | None = Field(
        default=None,
        primary_key=True,
        sa_type=Id,
        description="A whole number within signed 64 bits, sent as a string.",
    )
    name: str = Field(min_length=1, description="The name that the shop trades under.")
    type_id: int | None = Field(default=None, sa_type=Id, description="The id of its category.")
    images: str | None = Field(default=None, sa_type=TextList, description="Its pictures' URLs.")
    area: str | None = Field(default=None, description="The district it lies in.")
    address: str | None = Field(default=None, description="The street address.")
    x: float | None = Field(
        default=None, ge=-180, le=180, description="Longitude in degrees, east positive."
    )
    y: float | None = Field(
        default=None, ge=-90, le=90, description="Latitude in degrees, north positive."
    )
    avg_price: int | None = Field(
        default=None,
        ge=0,
        le=MAX_INT,
        sa_type=BigInteger,
        description="What a visit costs, in whole currency units.",
    )
    sold: int | None = Field(default=0, ge=0, le=MAX_INT, description="How many sales it has made.")
    comments: int | None = Field(
        default=0, ge=0, le=MAX_INT, description="How many reviews it has."
    )
    score: int | None = Field(default=0, ge=0, le=50, description="Its rating as stars times ten.")
    open_hours: str | None = Field(
        default=None, description="When it is open, as free text: `10:00-22:00`."
    )
    create_time: datetime | None = Field(
        default=None, sa_type=Time, description="When it was added, in UTC."
    )
    update_time: datetime | None = Field(
        default=None, sa_type=Time, description="When it last changed, in UTC."
    )


class ShopTypeRow(Row, table=True):
    __tablename__ = "tb_shop_type"

    id: int | None = Field(
        default=None, primary_key=True, sa_type=Id, description="What a shop's `typeId` refers to."
    )
    name: str | None = Field(default=None, min_length=1, description="The category's name.")
    icon: str | None = Field(default=None, description="The path or URL of its icon.")
    sort: int | None = Field(
        default=None,
        ge=-MAX_INT - 1,
        le=MAX_INT,
        description="Its place in `shopTypes`, lowest first.",
    )
    create_time: datetime | None = Field(default=None, sa_type=Time)
    update_time: datetime | None = Field(default=None, sa_type=Time)


def table_of(model: type[Row]) -> Table:
    return Row.metadata.tables[str(model.__tablename__)]


# Another service's table may give any column a default, or compute it. With this mark a session
# leaves a None out of its INSERT, where it would otherwise send NULL.
for _column in (*table_of(ShopRow).c, *table_of(ShopTypeRow).c):
    if _column.nullable:
        _column.server_default = FetchedValue()

_KINDS: dict[type, Kind] = {
    Id: Kind.ID,
    Integer: Kind.INTEGER,
    BigInteger: Kind.BIG_INTEGER,
    Float: Kind.FLOAT,
    Boolean: Kind.BOOLEAN,
    AutoString: Kind.TEXT,
    TextList: Kind.URL_LIST,
    type(Time): Kind.TIME,
}


def columns_of(model: type[Row]) -> dict[str, Column]:
    """What a model says of each of its columns, in the form that own fields are described in."""
    columns = {}
    for column in table_of(model).c:
        field, kind = model.model_fields[column.name], _KINDS[type(column.type)]
        limits = (_constraint(field, "ge", NO_LIMITS[0]), _constraint(field, "le", NO_LIMITS[1]))
        may_be_blank = kind in (Kind.TEXT, Kind.URL_LIST) and not _constraint(field, "min_length")
        default = None if field.is_required() else field.default
        columns[column.name] = Column(
            kind,
            field.description or "",
            limits,
            required=not column.nullable,
            empty="" if may_be_blank else default,
        )
    return columns


def _constraint(field: Any, name: str, default: Any = None) -> Any:
    """The value that was given to `Field` under this name."""
    given = (getattr(each, name, None) for each in field.metadata)
    return next((value for value in given if value is not None), default)
