"""`shopql uninstall`."""

import asyncio
import sys
from argparse import Namespace
from contextlib import nullcontext

from sqlalchemy import text

from shopql.data.cache.keys import Keys
from shopql.data.cache.link import RedisLink
from shopql.data.errors import ShopqlError
from shopql.data.sql.connections.database import Database
from shopql.data.sql.migrations import removal
from shopql.data.sync.bookmark import read_bookmark
from shopql.data.sync.ownership import LIVE_MILLISECONDS, read_claim
from shopql.server import private_redis
from shopql.server.cli.commands import opened, report
from shopql.server.settings import Settings

_WHAT_STAYS = "tb_shop and tb_shop_type, with all their rows and columns, and the shops in Redis"


async def uninstall(settings: Settings, args: Namespace) -> None:
    if private_redis.is_running(settings.private_redis_link):
        raise ShopqlError("shopql is serving this database. Stop it first.")
    keys = Keys(settings.key_prefix)
    redis = RedisLink(settings.redis_url) if settings.redis_url else nullcontext()
    async with opened(settings) as database, redis as link:
        name = str(database.url.database)
        if database.is_missing_file:
            raise ShopqlError(f"There is no database {name}. Name yours with --database-url.")
        parts = await removal.installed_parts(database)
        if not parts:
            print(f"The database {name} has nothing of shopql's.")
            return
        bookmark = f"the bookmark {keys.bookmark.decode()} in Redis"
        has_log = "table shopql_log" in parts
        has_bookmark = link and has_log and await _has_our_bookmark(database, link, keys)
        if not args.yes:
            _ask(name, ([bookmark] if has_bookmark else []) + parts)

        # The bookmark goes first. Once the log has gone, nothing tells whose it is.
        if link and has_bookmark:
            await link.run("DEL", keys.bookmark)
            print(f"Removed {bookmark}")
        await removal.remove(database, report, allow_rollbacks=args.allow_rollbacks)
    print(f"shopql is uninstalled. It has left {_WHAT_STAYS}.")


async def _has_our_bookmark(database: Database, link: RedisLink, keys: Keys) -> bool:
    """Raises if a server is still using it."""
    async with database.reading() as connection:
        # Up to 0.2.0, neither the log nor the bookmark named a catalogue.
        log = (await connection.execute(text("SELECT * FROM shopql_log"))).mappings().first()
    await link.identify()
    epoch = (await read_bookmark(link, keys)).epoch
    claim = await read_claim(link, keys)
    if log is None or not (epoch == log["epoch"] or claim.catalogue == log.get("catalogue")):
        return False
    if claim.is_live:
        await asyncio.sleep(LIVE_MILLISECONDS / 1000)  # its server may have stopped a moment ago
        if (await read_claim(link, keys)).is_live:
            raise ShopqlError(
                f"shopql is serving {claim.address}. Stop it first. If this database is only a "
                "copy of that one, leave out the Redis URL."
            )
    return True


def _ask(database_name: str, descriptions: list[str]) -> None:
    """Returns only if the user agrees."""
    print(f"For the database {database_name}, this removes:")
    for description in descriptions:
        print(f"  {description}")
    print(f"It leaves {_WHAT_STAYS}. Stop shopql's servers first.")
    if not sys.stdin.isatty():
        raise ShopqlError("Nothing was removed. To go ahead, run it again with --yes.")
    print("Remove them? [y/N] ", end="", flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ShopqlError("Nothing was removed.")
