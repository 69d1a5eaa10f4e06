"""Finding shops' ids by type, name and place, a page at a time."""

import math
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, and_, or_, select

from shopql.data.errors import BadInput
from shopql.data.ids import MAX_ID
from shopql.data.search import name_match, places
from shopql.data.sql.database import Database
from shopql.data.sql.tables import shops
from shopql.data.util.geography import EARTH_RADIUS

MAX_NAME_LENGTH = 256
FIRST_REACH = 400.0  # metres
REACH_GROWTH = 4


@dataclass(frozen=True)
class Circle:
    x: float
    y: float
    radius: float

    def __post_init__(self) -> None:
        if not -180 <= self.x <= 180:
            raise BadInput("near.x", f"must be from -180 to 180, but is {self.x}")
        if not -90 <= self.y <= 90:
            raise BadInput("near.y", f"must be from -90 to 90, but is {self.y}")
        if not 0 < self.radius < math.inf:
            raise BadInput("near.radius", f"must be more than 0 metres, but is {self.radius}")


@dataclass(frozen=True)
class Criteria:
    type_id: int | None = None
    name: str | None = None
    near: Circle | None = None

    def __post_init__(self) -> None:
        if self.name and (len(self.name) > MAX_NAME_LENGTH or "\x00" in self.name):
            raise BadInput("name", f"must be at most {MAX_NAME_LENGTH} characters, none U+0000")


@dataclass(frozen=True)
class Hit:
    """A shop that matches, and its place in the order: by distance if there is one, then id."""

    id: int
    distance: float | None = None


class Search:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def find(self, criteria: Criteria, count: int, after: Hit | None) -> list[Hit]:
        conditions = self._conditions(criteria)
        if criteria.near:
            return await self._nearest(criteria.near, conditions, count, after)
        if after:
            conditions.append(shops.c.id > after.id)
        return await self._hits(select(shops.c.id).where(*conditions).order_by(shops.c.id), count)

    def _conditions(self, criteria: Criteria) -> list[ColumnElement[bool]]:
        dialect = self._database.dialect
        conditions = []
        if criteria.type_id is not None:
            # Arithmetic hides the type's index, which SQLite would prefer to the place's.
            hidden = criteria.near and dialect == "sqlite"
            conditions.append(
                (shops.c.type_id + 0 if hidden else shops.c.type_id) == criteria.type_id
            )
        if criteria.name:
            conditions.append(name_match.contains(dialect, shops.c.name, criteria.name))
        if dialect == "mysql":
            # An unsigned column holds ids past the API's. The sum keeps it off the index.
            conditions.append(shops.c.id + 0 <= MAX_ID)
        return conditions

    async def _nearest(
        self, circle: Circle, conditions: list[ColumnElement[bool]], count: int, after: Hit | None
    ) -> list[Hit]:
        """Looks in a growing circle, so that a page costs the same whatever the radius."""
        x, y = circle.x, circle.y
        distance = places.metres_in_sql(self._database.dialect, x, y, shops.c.x, shops.c.y)
        radius = min(circle.radius, math.pi * EARTH_RADIUS + 1)
        start, step = (after and after.distance) or 0.0, FIRST_REACH
        while True:
            reach = min(start + step, radius)
            box = places.within_box(x, y, reach, shops.c.x, shops.c.y)
            query = select(shops.c.id, distance.label("distance"))
            query = query.where(box, *conditions, distance <= reach)
            if after:
                query = query.where(
                    or_(distance > start, and_(distance == start, shops.c.id > after.id))
                )
            hits = await self._hits(query.order_by("distance", shops.c.id), count)
            if len(hits) == count or reach == radius:
                return hits
            step *= REACH_GROWTH

    async def _hits(self, query: Any, count: int) -> list[Hit]:
        rows = await self._database.read(self._database.searches, query.limit(count))
        return [Hit(*row) for row in rows]
