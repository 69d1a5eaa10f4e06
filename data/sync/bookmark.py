"""How far into the change log a cache has been invalidated, and bringing it further.

The bookmark is a hash in the cache itself. So each Redis has its own, and a flush or an old
snapshot takes the bookmark back in time along with the shops.

A place in the log means something only for one epoch of the log, and for one set of Redis
servers. The epoch is a random name that changes whenever the log may have missed a change. A
server is known by its run id, which Redis picks anew each time it starts. The bookmark therefore
also names its *scope*: the epoch, and the run ids of the masters.

A cached value can also be wrong although its row is unchanged, because the table's columns or the
settings for another service have changed. The log knows nothing of that, so the bookmark names
the *format* in which shops are cached too.

Further fields of the hash are *notes*, by which the workers on one Redis tell each other things.
"""

from dataclasses import dataclass, replace
from zlib import crc32

from shopql.data.cache.keys import Keys
from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.sql.log.changelog import ChangeLog, LogState, Place
from shopql.data.sql.reads.store import Store
from shopql.data.util.zones import parse_zone

SWEEP_PAST = 10_000
"""If more changes wait, and more than Redis has keys, invalidating every shop is less work."""

# The field "owner" holds the scope. It has that name in the bookmarks of earlier releases.
_FIELDS = ("claim", "owner", "position", "stamp", "head", "format")

# ARGV: the fields above, and then the scope that this worker read before it began to invalidate.
# While the scope stays the same, the bookmark only moves forward, so a slow worker cannot undo a
# faster one's work. Changing the scope is a compare-and-set. The reply is the bookmark's fields.
_ADVANCE = """
local function read()
  return redis.call('HMGET', KEYS[1], 'claim', 'owner', 'position', 'stamp', 'head', 'format')
end
local claim, scope, position, _, head = unpack(read())
local is_same_scope = scope == ARGV[2]
if (claim or '') == ARGV[1] and (is_same_scope or (scope or '') == ARGV[7]) then
  if not is_same_scope or tonumber(ARGV[3]) > tonumber(position) then
    redis.call('HSET', KEYS[1], 'owner', ARGV[2], 'position', ARGV[3], 'stamp', ARGV[4])
  end
  if not is_same_scope or tonumber(ARGV[5]) > tonumber(head) then
    redis.call('HSET', KEYS[1], 'head', ARGV[5])
  end
  redis.call('HSET', KEYS[1], 'format', ARGV[6])
end
return read()
"""

# ARGV: the note's name, an epoch and a position. Within one epoch the position only grows.
_ADVANCE_NOTE = """
local epoch, position = (redis.call('HGET', KEYS[1], ARGV[1]) or ''):match('(%S+) (%d+)')
if epoch ~= ARGV[2] or tonumber(position) < tonumber(ARGV[3]) then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[2] .. ' ' .. ARGV[3])
end
"""


@dataclass(frozen=True)
class BookmarkState:
    """Each text is empty if Redis has no bookmark."""

    claim: str
    """The token that says whose keys these are. See `ownership.py`."""
    scope: str
    place: Place
    """Every change up to this place in the log has been invalidated."""
    head: int
    """The position of the newest change that is known. It is past `place` during a replay."""
    format: str
    """How shops are cached, as `_format_of` writes it."""

    @property
    def epoch(self) -> str:
        return self.scope.partition(" ")[0]

    def complete(self, settings: CacheSettings) -> CacheSettings:
        """Takes what `settings` leave open from the format in which the servers cache shops."""
        service, zone, _ = self.format.split(" ") if self.format else ("", "", "")
        if settings.service is None and service == "envelope":
            settings = replace(settings, service="envelope")
        if settings.service_zone is None and zone:
            settings = replace(settings, service_zone=parse_zone(zone))
        return settings


def _format_of(settings: CacheSettings, layout: object) -> str:
    service = "envelope" if settings.keeps_envelopes else "plain"
    return f"{service} {settings.service_zone or ''} {crc32(repr(layout).encode())}"


class Bookmark:
    def __init__(self, cache: ShopCache, log: ChangeLog, store: Store) -> None:
        self._cache = cache
        self._link = cache.link
        self._log = log
        self._store = store
        self._key = cache.keys.bookmark
        self._format = ""  # in which this process was caching at its last pass

    async def read(self) -> BookmarkState:
        return await read_bookmark(self._link, self._cache.keys)

    async def read_note(self, name: str) -> str | None:
        note: bytes | None = await self._link.run("HGET", self._key, name)
        return None if note is None else note.decode()

    async def write_note(self, name: str, note: str) -> None:
        await self._link.run("HSET", self._key, name, note)

    async def advance_note(self, name: str, epoch: str, position: int) -> None:
        """Notes a place in the change log as "epoch position", unless a later one is noted."""
        await self._link.run("EVAL", _ADVANCE_NOTE, 1, self._key, name, epoch, position)

    async def catch_up(self, log: LogState, servers: str, claim: str | None) -> None:
        """Invalidates every shop that changed up to the head of `log`.

        Raises WentBackInTime if the log has lost the bookmark's place. The next call then sweeps.
        """
        scope, format = scope_of(log, servers), _format_of(self._cache.settings, self._store.layout)
        seen = await self.read()
        if seen.claim != claim:
            raise CacheUnavailable("the keys are not known to be ours")
        if seen.scope != scope:
            await self._require_current_view(log, servers)

        async def advance(place: Place) -> BookmarkState:
            arguments = (claim, scope, *place, log.head, format, seen.scope)
            moved = _parse(await self._link.run("EVAL", _ADVANCE, 1, self._key, *arguments))
            if (moved.claim, moved.scope) != (claim, scope):
                raise CacheUnavailable("the bookmark was replaced")
            return moved

        # Every worker sweeps when it notices new columns, even if another has done so already,
        # because until then it may still have cached shops with the old ones.
        last_format = self._format or seen.format or format
        if format != last_format or await self._must_sweep(seen, scope, log):
            await self.sweep()
            seen = await advance(log.place)
        elif seen.scope != scope:
            if seen.scope:
                await self._log.require(seen.place)
            # This Redis is new, or was restarted. The log is kept for longer than any TTL, so
            # replaying all of it reaches every entry that may be stale. Envelopes have no TTL,
            # so an older one is left to the audit.
            seen = await advance(await self._log.place_at(log.pruned))
        elif seen.format != format:
            await advance(seen.place)  # a command with other settings has named its own
        self._format = format

        # Other workers do the same, and may have moved the bookmark further after each page.
        while changes := await self._log.next_page(seen.place, log.place):
            await self._cache.invalidate(changes.shop_ids)
            seen = await advance(changes.end)

    async def sweep(self) -> None:
        """Invalidates every shop."""
        await self._cache.invalidate_all()
        if self._cache.settings.keeps_envelopes:
            # A shop that has no key may be new, and invalidating it gives it an envelope.
            async for ids in self._store.scan_ids():
                await self._cache.invalidate(ids)

    async def prove_writable(self) -> None:
        """Raises if Redis is full or read-only, in which case it would still answer reads."""
        keys = [b"relay:{%d}" % n for n in range(64)]  # enough slots to try each master
        await self._link.run_by_slot(keys, bytes, lambda group: ("SET", group[0], "", "PX", 1))

    async def _require_current_view(self, log: LogState, servers: str) -> None:
        """Raises if it is this worker's view that is out of date, and not the bookmark."""
        if (await self._log.state()).epoch != log.epoch:
            raise CacheUnavailable("the log began a new epoch")
        if await self._link.identify(afresh=True) != servers:
            raise CacheUnavailable("the masters changed")

    async def _must_sweep(self, seen: BookmarkState, scope: str, log: LogState) -> bool:
        if seen.scope and (seen.epoch != log.epoch or seen.place.position < log.pruned):
            return True  # the log cannot tell what changed
        pending = log.head - (seen.place.position if seen.scope == scope else log.pruned)
        return pending > SWEEP_PAST and pending > await self._link.run("DBSIZE")


async def read_bookmark(link: RedisLink, keys: Keys) -> BookmarkState:
    return _parse(await link.run("HMGET", keys.bookmark, *_FIELDS))


def scope_of(log: LogState, servers: str) -> str:
    """The scope that a bookmark has when it is good for this log and these masters."""
    return f"{log.epoch} {servers}"


def _parse(reply: list[bytes | None]) -> BookmarkState:
    claim, scope, position, stamp, head, format = ((part or b"").decode() for part in reply)
    place = Place(int(position or 0), int(stamp or 0))
    return BookmarkState(claim, scope, place, int(head or 0), format)
