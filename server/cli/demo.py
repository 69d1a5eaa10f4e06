"""Invented shops for `serve --demo`, in a database file of their own."""

import sqlite3
from cmath import rect
from contextlib import closing
from itertools import product
from typing import Any

from sqlalchemy import insert, select

from shopql.data.sql.connections.database import Database
from shopql.data.sql.migrations import migrate
from shopql.data.sql.structure import tables
from shopql.server.settings import Settings, sqlite_url

_OWNERS = ["Imaginary", "Make-Believe", "Placeholder", "Fictional", "Pretend", "Nowhere"]
# Each type's shops take its hours in turn. At any time some are open, and some are not.
_HOURS = {
    "Teahouse": ["10:00-22:00", "Tu-Su 09:00-18:00", "13:00-01:00"],
    "Bakery": ["Mo-Sa 06:00-15:00; Su 07:00-12:00", "05:30-13:00"],
    "Noodle Bar": ["11:00-14:30,17:00-22:00", "24/7", "17:00-04:00"],
    "Bookshop": ["Mo-Fr 10:00-19:00; Sa 10:00-16:00", "09:00-21:00", "When the owner is in"],
    "Karaoke": ["Su-Th 18:00-02:00; Fr,Sa 18:00-05:00", "14:00-06:00"],
    "Barber": ["Tu-Sa 09:00-18:00", "Monday 8-17; Friday 9-12"],
}
_TYPES = list(_HOURS)


def applies(settings: Settings) -> bool:
    """Samples never mix with real data."""
    return not (settings.database_url or settings.redis_url or _has_had_shops(settings))


def settings_for(settings: Settings) -> Settings:
    return settings.model_copy(update={"database_url": sqlite_url(settings.data_dir / "demo.db")})


async def create(settings: Settings) -> None:
    async with Database(settings.database) as database:
        await migrate(database)
        async with database.transaction() as connection:
            if await connection.scalar(select(tables.shop_types.c.id).limit(1)) is None:
                types = [{"id": n, "name": name, "sort": n} for n, name in enumerate(_TYPES, 1)]
                await connection.execute(insert(tables.shop_types), types)
                await connection.execute(insert(tables.shops), _shops())


def _shops() -> list[dict[str, Any]]:
    # A place is x + yj. Each owner has a quarter on a ring, and its shops spiral out from there.
    places = [
        120.158 + 30.308j + rect(0.016, quarter) + rect(0.001 * (shop + 1), 2.4 * shop + quarter)
        for quarter, shop in product(range(len(_OWNERS)), range(len(_TYPES)))
    ]
    return [
        {
            "id": n,
            "name": f"The {owner} {kind}",
            "type_id": _TYPES.index(kind) + 1,
            "images": f"https://example.com/shops/{n}.jpg",
            "area": f"{owner} Quarter",
            "address": f"{n} Example Street",
            "x": round(places[n - 1].real, 4),
            "y": round(places[n - 1].imag, 4),
            "avg_price": 20 + n * 7 % 90,
            "sold": n * 137 % 5000,
            "comments": n * 53 % 900,
            "score": 30 + n * 11 % 21,
            "open_hours": _HOURS[kind][_OWNERS.index(owner) % len(_HOURS[kind])],
        }
        for n, (owner, kind) in enumerate(product(_OWNERS, _TYPES), 1)
    ]


def _has_had_shops(settings: Settings) -> bool:
    path = settings.data_dir / "shops.db"
    if not path.exists():
        return False
    try:
        with closing(sqlite3.connect(path)) as database:
            query = "SELECT 1 FROM sqlite_sequence WHERE name = 'tb_shop'"
            return database.execute(query).fetchone() is not None
    except sqlite3.Error:
        return True  # not a file of shopql's making; opening it for real says what is wrong
