"""What tells this database from another, for deciding whose keys a Redis holds."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sqlalchemy import URL, select, update

from shopql.data.errors import Unavailable
from shopql.data.sql.connections.database import Database
from shopql.data.sql.structure.tables import changes, log

_IDENTITY = select(log.c.catalogue, log.c.made_shop_table, log.c.challenge)
# The other options of a URL do not say where it leads, and one of them may be a password.
_OPTIONS_OF_AN_ADDRESS = ("host", "port", "unix_socket")


@dataclass(frozen=True)
class Identity:
    catalogue: str
    """A random name from `migrate`. A backup, a standby and a clone all have the same."""
    address: str
    """The URL without its login."""
    made_shop_table: bool
    """Whether shopql made tb_shop, and not another service."""
    challenge: str
    """A random value that only those can read who use this very database, and no copy of it."""


async def read_identity(database: Database) -> Identity:
    rows = await database.read(database.upkeep, _IDENTITY)
    if not rows or not rows[0].catalogue:
        raise Unavailable("The change log is incomplete. Run: shopql migrate")
    catalogue, made_shop_table, challenge = rows[0]
    return Identity(catalogue, _address(database.url), bool(made_shop_table), challenge or "")


async def changed_among(database: Database, ids: Collection[int]) -> set[int]:
    """Those of these shops for which the log still has a change."""
    query = select(changes.c.shop_id).where(changes.c.shop_id.in_(ids)).distinct()
    return {int(shop_id) for (shop_id,) in await database.read(database.upkeep, query)}


async def renew(database: Database, part: Literal["catalogue", "challenge"]) -> None:
    """Gives this part of the identity a new random value."""
    change = update(log).values({part: secrets.token_hex(8)})
    await database.write(database.upkeep, lambda connection: connection.execute(change))


def _address(url: URL) -> str:
    if url.get_backend_name() == "sqlite":
        return f"sqlite:///{Path(str(url.database)).absolute()}"
    options = {name: url.query[name] for name in _OPTIONS_OF_AN_ADDRESS if name in url.query}
    return URL.create(
        url.get_backend_name(), host=url.host, port=url.port, database=url.database, query=options
    ).render_as_string()
