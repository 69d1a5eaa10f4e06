"""`shopql check`, which compares the cache with the database."""

import asyncio
from argparse import Namespace
from functools import partial

from shopql.data.cache.comparison import Comparison
from shopql.data.cache.link import RedisLink
from shopql.data.cache.scripts import TOO_LARGE
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.cache.values import as_envelope
from shopql.data.errors import ShopqlError
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.hiding import stop_if_faulty
from shopql.data.sql import migrations
from shopql.data.sql.log.changelog import REBUILD_INDEXES
from shopql.data.sql.structure.layout import Layout
from shopql.data.sync.repairer import Repairer
from shopql.data.sync.synced_cache import SyncedCache
from shopql.server.cli import demo
from shopql.server.cli.commands import Progress, has_redis, opened
from shopql.server.settings import Settings


async def check(settings: Settings, args: Namespace) -> int:
    ids, repair = list(dict.fromkeys(args.ids)), args.repair
    if demo.applies(settings) and has_redis(demo.settings_for(settings)):
        settings = demo.settings_for(settings)
    if not has_redis(settings):
        raise ShopqlError("No cache to check: start shopql serve here, or set SHOPQL_REDIS_URL.")
    async with opened(settings) as database, RedisLink(settings.redis) as link:
        await migrations.prepare(database)
        stop_if_faulty((await Layout.read(database)).hiding_rule)
        synced = await SyncedCache.connect(database, link, settings.cache, writes=repair)
        await synced.store.read_layout()  # a cached time is read in the database's zone
        for shop_id in ids:
            print(f"{settings.key_prefix}{shop_id}: {await _describe(synced.cache, shop_id)}")
        count, differing = await _compare(synced, ids)
        for shop_id, comparison in differing.items():
            print(f"{settings.key_prefix}{shop_id} differs: {'; '.join(comparison.differences)}")
        if repair:
            await synced.cache.invalidate(list(differing))
            await synced.envelopes.refresh_marked()
            # Each search index is in a server's own memory, where no command can compare it.
            await synced.log.note_changes([REBUILD_INDEXES])
            await asyncio.sleep(FRESH_SECONDS)  # after which no old index or old copy answers
    advice = " They were removed, or refreshed." if repair else " To repair: shopql check --repair"
    print(f"Entries: {count} checked, {len(differing)} differ.{advice if differing else ''}")
    return 1 if differing else 0


async def _compare(synced: SyncedCache, ids: list[int]) -> tuple[int, dict[int, Comparison]]:
    """How many entries it compared, and those that differ. With no `ids`, it takes them all."""
    repairer = Repairer(synced.cache, synced.store, partial(_wait_for_relay, synced))
    if ids:
        return len(ids), await repairer.confirm(await repairer.find_suspects(ids))
    count = 0
    suspects: dict[int, Comparison] = {}
    with Progress("entries") as progress:
        async for page in synced.cache.scan_ids():
            suspects |= await repairer.find_suspects(page)
            count += len(page)
            progress.show(count)
    return count, await repairer.confirm(dict(sorted(suspects.items())))


async def _wait_for_relay(synced: SyncedCache) -> bool:
    head = (await synced.log.state()).head
    latest = await synced.bookmark.read()
    while True:
        await asyncio.sleep(1.2 * FRESH_SECONDS)
        earlier, latest = latest, await synced.bookmark.read()
        if latest.place.position >= head or latest == earlier:  # done, or no server is running
            return True


async def _describe(cache: ShopCache, shop_id: int) -> str:
    """What Redis holds for this shop, and for how long."""
    value = (await cache.inspect([shop_id])).get(shop_id)
    if value is None:
        return "not cached"
    if value == TOO_LARGE:
        return "too large to be served from Redis"
    ttl = await cache.link.run("TTL", cache.keys.shop(shop_id))
    content = _content(cache, shop_id, value) if isinstance(value, bytes) else "broken"
    return f"{content}, {'no TTL' if ttl < 0 else f'TTL {ttl} s'}"


def _content(cache: ShopCache, shop_id: int, value: bytes) -> str:
    envelope = as_envelope(value)
    try:
        content = "a shop" if cache.format.decode(shop_id, value, envelope) else "no such shop"
    except ValueError:
        return "broken"
    if envelope is None:
        return content
    return f"{content} in an envelope" + " marked stale" * envelope.is_marked_stale
