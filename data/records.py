"""Shops and types as they are read. Each has an attribute for each column of its model."""

from collections.abc import Awaitable, Callable, Generator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from operator import attrgetter
from sys import getsizeof
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

import msgspec

from shopql.data.columns import MAX_INT, VALUE_TYPES, Column, Kind
from shopql.data.models import ShopRow, ShopTypeRow, columns_of
from shopql.data.own_fields import OwnField
from shopql.data.util.keeps_json import KeepsJson

# The characters that Java's Hutool library calls blank. Python's `str.isspace` differs.
BLANKS = (
    "\x00\t\n\x0b\x0c\r\x1c\x1d\x1e\x1f \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006"
    "\u2007\u2008\u2009\u200a\u2028\u2029\u202a\u202f\u205f\u3000\ufeff"
)

_START_OF_1970 = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_READABLE = frozenset({str, int, float, bool, type(None)})

# Milliseconds since 1970, within the years 1 to 9999 that a datetime can hold.
EpochMillis = Annotated[int, msgspec.Meta(ge=-62_135_596_800_000, le=253_402_300_799_999)]

SHOP_COLUMNS = columns_of(ShopRow)
SHOP_TYPE_COLUMNS = columns_of(ShopTypeRow)
SHOP_TYPE_FIELDS = {n: c for n, c in SHOP_TYPE_COLUMNS.items() if c.kind is not Kind.TIME}
"""The columns that a type is read and served with. Its table also has two times."""
TIME_COLUMNS = {name: each for name, each in SHOP_COLUMNS.items() if each.kind is Kind.TIME}
COUNTS = tuple(name for name, column in SHOP_COLUMNS.items() if column.empty == 0)
_counts_of = attrgetter(*COUNTS)

_TYPES = VALUE_TYPES | {Kind.TIME: EpochMillis}  # a record holds values as Redis does


def _as_list(joined: str | None) -> list[str]:
    return [item for item in (joined or "").split(",") if item]


def _as_datetime(millis: int | None) -> datetime | None:
    return None if millis is None else from_epoch_millis(millis)


# The API shows these kinds in another form.
_FOR_API: dict[Kind, Callable[[Any], Any]] = {Kind.URL_LIST: _as_list, Kind.TIME: _as_datetime}
_DOCUMENTED_ATTRIBUTES = {
    "images": "image_list",
    "create_time": "created_at",
    "update_time": "updated_at",
}


def attribute_for_api(name: str, column: Column) -> str:
    """The attribute of a record that gives this column's value as the API shows it."""
    return _DOCUMENTED_ATTRIBUTES.get(name, f"{name}_for_api") if column.kind in _FOR_API else name


def _converting(name: str, convert: Callable[[Any], Any]) -> property:
    return property(lambda record: convert(getattr(record, name)))


def _record(name: str, columns: dict[str, Column], **options: Any) -> Any:
    """A frozen Struct with a field for each column. It is far quicker to make than a model."""
    fields: list[Any] = [
        (key, _TYPES[column.kind]) if column.required else (key, _TYPES[column.kind] | None, None)
        for key, column in columns.items()
    ]
    for_api = {
        attribute_for_api(key, column): _converting(key, _FOR_API[column.kind])
        for key, column in columns.items()
        if column.kind in _FOR_API
    }
    return msgspec.defstruct(name, fields, namespace=for_api, frozen=True, **options)


if TYPE_CHECKING:  # a type checker cannot see fields that are made when the program runs

    class ShopType(msgspec.Struct, frozen=True):
        id: int

        def __init__(self, *values: Any, **named: Any) -> None: ...
        def __getattr__(self, column: str) -> Any: ...

    class _ShopColumns(KeepsJson, msgspec.Struct, frozen=True):
        id: int

        def __getattr__(self, column: str) -> Any: ...

else:
    ShopType = _record("ShopType", SHOP_TYPE_FIELDS)
    _ShopColumns = _record(
        "_ShopColumns",
        SHOP_COLUMNS,
        bases=(KeepsJson, msgspec.Struct),
        rename="camel",
        omit_defaults=True,
    )


class Shop(_ShopColumns, frozen=True):
    """It encodes to the JSON that Java services keep in Redis."""

    own_fields: ClassVar[tuple[OwnField, ...]] = ()
    """The own fields that it was read with. A shop that has any is of a `with_own_fields` class."""

    def __post_init__(self) -> None:
        self.keep_nothing()
        # A count that is missing reads as 0. The fields default to None all the same, so that a
        # count of 0 is written into the JSON and Java does not read it as null.
        if None in _counts_of(self):
            for count in COUNTS:
                msgspec.structs.force_setattr(self, count, getattr(self, count) or 0)

    @property
    def own_values(self) -> dict[str, Any]:
        """The value of each own field, by its name in the API.

        Each is a str, int, float, bool, list or None, or else an exception that says why it cannot
        be read. `getattr(shop, field.api_attribute)` is the quick way to one of them.
        """
        return {field.name: getattr(self, field.api_attribute) for field in self.own_fields}

    @property
    def own_tuple(self) -> tuple[Any, ...]:
        """The values as it holds them, in the order of `own_fields`."""
        return msgspec.structs.astuple(self)[-len(self.own_fields) :] if self.own_fields else ()

    @property
    def has_unreadable_field(self) -> bool:
        return not _READABLE.issuperset(map(type, self.own_tuple))

    @property
    def size(self) -> int:
        """About how many bytes of memory its values take."""
        return sum(map(getsizeof, msgspec.structs.astuple(self)))

    @property
    def is_small(self) -> bool:
        """It counts characters, so it holds for every row within SMALL_SHOP_BYTES."""
        texts = (value for value in msgspec.structs.astuple(self) if type(value) is str)
        return sum(map(len, texts)) <= SMALL_SHOP_BYTES


class WideShop(Shop, frozen=True):
    """A shop read from a table that has more columns than shopql's own.

    Those columns go into Redis, for the service that owns them. Only those that are published as
    own fields go into the API.
    """

    other_columns: dict[str, Any] = msgspec.field(default_factory=dict)
    """By the name that Java gives each. A time is a datetime in the database's default zone."""

    @property
    def size(self) -> int:
        fixed = msgspec.structs.astuple(self)[: len(SHOP_COLUMNS)]
        return sum(map(getsizeof, (*fixed, *self.other_columns.values())))


S = TypeVar("S", bound=Shop)

_OWN_TYPES = _TYPES | {Kind.INTEGER: Annotated[int, msgspec.Meta(ge=-MAX_INT - 1, le=MAX_INT)]}


@lru_cache(maxsize=8)
def with_own_fields(record: type[S], fields: tuple[OwnField, ...]) -> type[S]:
    """A subclass of Shop or WideShop that has an attribute for each of these fields.

    So an own field is decoded and read just as any other is, and a catalogue that has none pays
    nothing. They have no default: JSON that leaves one out is refused, and None encodes as null.
    """
    if not fields:
        return record
    lists = {
        field.api_attribute: _converting(field.attribute, field.items_in)
        for field in fields
        if field.kind is Kind.LIST
    }
    subclass: Any = msgspec.defstruct(
        record.__name__,
        [(field.attribute, _OWN_TYPES[field.kind] | None) for field in fields],
        bases=(record,),
        namespace={"own_fields": fields, **lists},
        rename={field.attribute: field.cache_key for field in fields},
        kw_only=True,
    )
    return subclass  # type: ignore[no-any-return]


# Three bounds on size. The first two are on the bytes of text in a shop's row.
SMALL_SHOP_BYTES = 2**14
"""A list holds any number of such shops. The limit on its ids bounds their memory."""
CACHED_SHOP_BYTES = 2**16
"""A larger shop is never read with others, and is cached only to keep an envelope up to date."""
BYTES_PER_LIST = 2**23
"""What one list may hold of the shops between those two sizes. The rest become LargeShops."""


class LargeShop(msgspec.Struct, frozen=True):
    """Stands for a shop that is too large to be held together with the others of its list.

    Awaiting it reads the shop by itself. The executor does that for one such value at a time.
    """

    read: Callable[[], Awaitable[Shop | Exception | None]]

    def __await__(self) -> Generator[Any, None, Shop | None]:
        answer = yield from self.read().__await__()
        if isinstance(answer, Exception):
            raise answer
        return answer


Answer = Shop | LargeShop | Exception | None
"""A shop, why it cannot be read, or None for "no such shop"."""


def from_epoch_millis(millis: int) -> datetime:
    return _START_OF_1970 + millis * _MILLISECOND


def to_epoch_millis(time: datetime) -> int:
    return (time - _START_OF_1970) // _MILLISECOND
