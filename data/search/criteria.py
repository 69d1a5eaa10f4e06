"""What a search asks for, and what it finds."""

import math
import re
from datetime import datetime
from enum import Enum, unique
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import force_setattr

from shopql.data.errors import BadInput

MAX_NAME_LENGTH = 256
MAX_TEXT_LENGTH = 256
MAX_TEXT_WORDS = 12
"""Each is a search of its own, and this many take under a second at a million shops. The engine
has room for 16."""
MAX_VALUES = 1000
"""In one filter's list."""
MAX_VALUE_LENGTH = 1000
MAX_ZOOM = 22
"""The closest zoom of the usual web maps."""


@unique
class Order(Enum):
    """Each value is the order's description in the API."""

    ID = "Lowest id first."
    DISTANCE = "Nearest first. It needs `near`."
    RELEVANCE = "The best fit first. It needs `text` or `name`, and with both goes by `text`."
    SCORE_DESC = "Best rated first."
    PRICE_ASC = "Cheapest first."
    PRICE_DESC = "Dearest first."
    SOLD_DESC = "Most sales first."
    COMMENTS_DESC = "Most reviews first."
    NEWEST = "Latest `createTime` first."
    NAME = "From A to Z, whatever the case and accents."
    UPDATED = "Latest `updateTime` first."


class Circle(Struct, frozen=True):
    x: float
    y: float
    radius: float

    def __post_init__(self) -> None:
        _require_between("near.x", self.x, -180, 180)
        _require_between("near.y", self.y, -90, 90)
        if not 0 < self.radius < math.inf:
            raise BadInput("near.radius", f"must be more than 0 metres, but is {self.radius}")


class Bounds(Struct, frozen=True, array_like=True):
    west: float
    south: float
    east: float
    north: float


class Box(Bounds, frozen=True):
    """With `west` > `east`, it crosses the 180th meridian.

    A map that shows the world more than once gives longitudes past ±180, and those are wrapped.
    """

    def __post_init__(self) -> None:
        is_whole_world = self.east - self.west >= 360
        for edge, end_of_world in (("west", -180.0), ("east", 180.0)):
            if not math.isfinite(degrees := getattr(self, edge)):
                raise BadInput(f"box.{edge}", f"must be a finite number, but is {degrees}")
            wrapped = end_of_world if is_whole_world else math.remainder(degrees, 360)
            force_setattr(self, edge, wrapped)
        _require_between("box.south", self.south, -90, 90)
        _require_between("box.north", self.north, -90, 90)
        if self.south > self.north:
            raise BadInput("box.south", f"must not lie north of box.north, but is {self.south}")


class Between(Struct, frozen=True, tag=True):
    """Passed by a shop whose number in this column lies within both bounds, or on one."""

    column: str
    low: float = -math.inf
    high: float = math.inf


class OneOf(Struct, frozen=True, tag=True):
    """Passed by a shop that has one of the values in this column, or in its list there."""

    column: str
    values: list[int | str]


class Criteria(Struct, frozen=True):
    name: str | None = None
    near: Circle | None = None
    box: Box | None = None
    filters: list[Between | OneOf] = []
    order: Order = Order.ID
    text: str | None = None
    open_at: datetime | None = None

    def __post_init__(self) -> None:
        if self.name is not None:
            require_text("name", self.name, MAX_NAME_LENGTH)
        if self.text is not None:
            require_text("text", self.text, MAX_TEXT_LENGTH)
            if (count := len(typed_words(self.text))) > MAX_TEXT_WORDS:
                raise BadInput("text", f"may have at most {MAX_TEXT_WORDS} words, but has {count}")
        if self.order is Order.RELEVANCE and self.name is None and self.text is None:
            raise BadInput("orderBy", "can be RELEVANCE only with a `text` or a `name`")
        if self.order is Order.DISTANCE and self.near is None:
            raise BadInput("orderBy", "can be DISTANCE only with `near`")

    @property
    def goes_by_distance(self) -> bool:
        """Whether distance decides the order, or does so among shops that fit `text` equally."""
        if self.order is Order.RELEVANCE:
            return self.text is not None and self.near is not None
        return self.order is Order.DISTANCE


class Hit(Struct, frozen=True, array_like=True):
    """A shop that matches. In every order, shops go by `key` and then by `id`, both rising."""

    key: float | str
    """Text in the order NAME. Infinite for a shop with no value to order by, which comes last."""
    id: int
    distance: float | None = None


class Reading(Struct, frozen=True, array_like=True):
    """Which words of a text, by their places, were corrected and which were dropped.

    That depends on what shops there are. Later pages keep the first one's reading, so that a write
    in between cannot turn them into the pages of another search.
    """

    corrected: list[int]
    dropped: list[int]


class Question(Struct, frozen=True, tag=True):
    """Asks for the first `count` shops that match and come after `after`, or after `offset`."""

    criteria: Criteria
    count: int
    after: Hit | None = None
    wants_total: bool = False
    wants_type_counts: bool = False
    reading: Reading | None = None
    offset: int = 0
    facets: dict[str, int] = {}
    """How many of the most common values are wanted, by column."""
    zooms: list[int] = []
    """The map's zooms at which clusters are wanted."""
    is_staff: bool = False
    """For anyone else, hidden shops do not exist and `text` does not look in private columns."""
    private_columns: list[str] = []

    def __post_init__(self) -> None:
        for zoom in self.zooms:
            _require_between("clusters.zoom", zoom, 0, MAX_ZOOM)


class Count(NamedTuple):
    value: Any
    """A text, a whole number, true or false, or None for the shops that have no value."""
    shops: int


class Cluster(Struct, frozen=True, array_like=True):
    """The shops in one cell of a map, at the mean of their places."""

    x: float
    y: float
    count: int
    bounds: Bounds
    shop_id: int
    """The id of any one shop in the cluster."""


class Found(Struct, frozen=True, tag=True):
    """The counts are over all pages, largest first, and are there only if they were asked for."""

    hits: list[Hit]
    total: int | None = None
    type_counts: list[Count] = []
    reading: Reading | None = None
    searched_for: str | None = None
    facets: dict[str, list[Count]] = {}
    clusters: dict[int, list[Cluster]] = {}


def typed_words(text: str) -> list[str]:
    """A comma parts words as a space does, whether it is Latin, Arabic, Chinese or Japanese."""
    return re.findall(r"[^\s,،，、]+", text)


def require_text(field: str, text: str, max_length: int) -> None:
    if len(text) > max_length:
        raise BadInput(field, f"may have at most {max_length:,} characters, but has {len(text):,}")
    if "\x00" in text:
        raise BadInput(field, "must not hold the character U+0000")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise BadInput(field, "must not hold half of a surrogate pair") from None


def _require_between(field: str, number: float, low: int, high: int) -> None:
    if not low <= number <= high:
        raise BadInput(field, f"must be from {low} to {high}, but is {number}")
