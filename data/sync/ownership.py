"""Whose keys these are. A prefix in Redis belongs to one database, and a newcomer yields.

With the wrong database, shopql would find every cached shop stale, and delete or overwrite it. So
no process changes a key until it shares in the *claim*, which is kept in the bookmark's hash. The
claim names a database, and has a random token by which a process knows that it has not changed
hands. Each running worker adds a *heartbeat*, which also echoes a value from its own database.

| The claim                | The keys are ours if                                           |
|--------------------------|----------------------------------------------------------------|
| has a live heartbeat     | it echoes a challenge that we have just put into our database  |
| has none                 | it names our catalogue or our address                          |
| is missing, or another's | most of a sample of the cached shops are in our table          |

A clone has production's catalogue, but production never sees its challenge. A restored backup or
a promoted standby has the same catalogue, and a replaced SQLite file has the same address.

A worker that is refused goes on asking. It would be first in line whenever the rightful workers
or Redis restart, so the last two rules no longer suffice for it. It needs an echo, or a claim that
names its catalogue and its address. A worker that has had the keys before needs less: a claim that
names its catalogue, or a sample if the claim has vanished.
"""

import asyncio
import math
import secrets
import time
from typing import NamedTuple

from shopql.data.cache import scripts
from shopql.data.cache.keys import Keys
from shopql.data.cache.link import CacheUnavailable, RedisLink
from shopql.data.cache.shop_cache import CacheSettings, ShopCache
from shopql.data.cache.values import name_in
from shopql.data.errors import ShopqlError
from shopql.data.records import Shop
from shopql.data.sql.connections.database import Database
from shopql.data.sql.log.identity import Identity, changed_among, read_identity, renew
from shopql.data.sql.reads.store import Store
from shopql.data.util.logs import Outage

HEARTBEAT_SECONDS = 0.25
"""A newcomer waits about this long for its echo."""
LIVE_MILLISECONDS = 1500
"""How long a heartbeat counts. By then a worker that has stopped no longer trusts Redis."""
ECHO_SECONDS = 2.5
"""Longer than that, so that only a worker which is still running can fail to echo."""
POLL_SECONDS = 0.02
"""The pause between two reads of the claim, while waiting for the echo."""
RETRY_SECONDS = 3
"""A worker that was refused asks again this often. Each time costs its database one write."""
SAMPLE = 100
"""Enough shops that a few stale ones do not decide."""

# A heartbeat from the future was timed by another server's clock, and does not count.
_READ = f"""{scripts.NOW}
local claim = redis.call('HMGET', KEYS[1], 'claim', 'catalogue', 'address', 'echo', 'heartbeat')
local age = now - (tonumber(claim[5]) or 0)
claim[5] = age >= 0 and age < {LIVE_MILLISECONDS} and 'live'
return claim
"""

# ARGV: the token that the claim must still have, its next token, the catalogue, the address, and
# from a worker the echo. Replies with whether the claim still had that token.
_WRITE = f"""{scripts.NOW}
if (redis.call('HGET', KEYS[1], 'claim') or '') ~= ARGV[1] then return 0 end
local heartbeat = ARGV[5] and string.format('%.0f', now) or '0'
redis.call('HSET', KEYS[1], 'claim', ARGV[2], 'catalogue', ARGV[3], 'address', ARGV[4],
  'echo', ARGV[5] or '', 'heartbeat', heartbeat)
return 1
"""

_WAYS_OUT = """No key was changed. Either:
- set SHOPQL_DATABASE_URL to the database whose shops those are;
- give this database a SHOPQL_REDIS_URL or a SHOPQL_KEY_PREFIX of its own; or
- stop whatever uses those keys, and discard them for this database with: shopql take-over"""

_ASK_FOR_SERVICE = """\
Set SHOPQL_SERVICE to how it caches a shop. To find out, run shopql check ID, or redis-cli GET
{prefix}ID, for a shop that it has just shown:
- none: no other program uses these keys
- plain: the value is the shop's JSON
- envelope: the value is {{"data": ..., "expireTime": ...}}"""

_ASK_FOR_ZONE = """\
Unless SHOPQL_SERVICE is none, set SHOPQL_SERVICE_TIMEZONE to the zone of the service's JVM, such as
Asia/Shanghai or UTC. To find out, look for user.timezone in: jcmd PID VM.system_properties
If it is not there, the JVM has the zone of its host or container, which the command date shows."""


class KeysRefused(ShopqlError):
    """With these settings, shopql must not change the keys."""


class Claim(NamedTuple):
    """Each part is empty if the claim lacks it."""

    token: str
    catalogue: str
    address: str
    echo: str
    is_live: str


class Ownership:
    def __init__(self, database: Database, store: Store, cache: ShopCache) -> None:
        self.token: str | None = "" if cache.settings.is_private else None
        """The token of the claim in which this process shares, or None if it shares in none."""
        self.refusal = Outage("Redis is left alone; reading from SQL", "Redis is used again")
        self._database = database
        self._store = store
        self._cache = cache
        self._settings = cache.settings
        self._has_had_keys = False
        self._retry_at = -math.inf

    async def acquire(self, *, for_worker: bool = False) -> None:
        """Sets `token`, or raises KeysRefused."""
        while self.token is None:
            ours = await self._identity()
            claim = await self._read_claim()
            if claim.is_live:
                await self._join_if_echoed()
            else:
                await self._require_abandoned_keys_to_be_ours(claim, ours)
                await self._replace(claim, ours, with_heartbeat=for_worker)
        self._has_had_keys = True

    async def take_over(self) -> None:
        """Claims the keys whoever has them. The caller must then sweep the cache, and `acquire`."""
        # With a new name, a clone that was running on these keys cannot claim them again.
        await self._identity()
        await renew(self._database, "catalogue")
        while self.token is None:
            await self._replace(await self._read_claim(), await self._identity())
        self.token = None  # a running worker of this database will replace the claim with its own

    async def acquire_for_worker(self) -> str:
        """Returns the token. A worker that is refused does not exit, but goes on without Redis."""
        if self.token is None and time.monotonic() >= self._retry_at:
            try:
                await self.acquire(for_worker=True)
                self.refusal.end()
            except KeysRefused as refusal:
                self.refusal.begin(" ".join(str(refusal).split()))
                self._retry_at = time.monotonic() + RETRY_SECONDS
        if self.token is None:
            raise CacheUnavailable("the keys are not ours")
        return self.token

    async def beat(self) -> None:
        """A worker's heartbeat, by which it also learns that the claim has changed hands."""
        if not (token := self.token) or self._cache.link.breaker.active:
            return
        if (await self._read_claim()).token != token:
            self.token = None
        # A worker that is left with a dead or demoted primary has no heartbeat, so that it does
        # not keep out those that are started on the successor.
        elif not self._database.read_only.active:
            ours = await read_identity(self._database)
            await self._write_claim(token, token, ours, ours.challenge)

    async def _identity(self) -> Identity:
        identity = await read_identity(self._database)
        require_service_settings(identity, self._settings)
        return identity

    async def _join_if_echoed(self) -> None:
        """Returns with no token if the heartbeat stops meanwhile."""
        await renew(self._database, "challenge")
        give_up = time.monotonic() + ECHO_SECONDS
        while (claim := await self._read_claim()).is_live:
            # Another newcomer may have renewed the challenge again, and its echo will do as well.
            if claim.echo == (ours := await self._identity()).challenge:
                self.token = claim.token
                return
            if time.monotonic() > give_up:
                same = " It may be a copy of that one." * (claim.catalogue == ours.catalogue)
                raise self._refuse(ours, f"a running shopql uses them for {claim.address!r}.{same}")
            await asyncio.sleep(POLL_SECONDS)

    async def _require_abandoned_keys_to_be_ours(self, claim: Claim, ours: Identity) -> None:
        same_catalogue = claim.catalogue == ours.catalogue
        same_address = claim.address == ours.address
        has_vanished = self._has_had_keys and not claim.token
        is_named = same_catalogue and (same_address or self._has_had_keys)
        if self.refusal.active and not (is_named or has_vanished):
            raise self._refuse(ours, "this worker has been refused them before.")
        if same_catalogue or same_address:
            return
        # Otherwise a worker that has lost the keys would win them back from an emptied cache.
        if claim.token and self._has_had_keys:
            raise self._refuse(ours, f"they have been claimed for {claim.address!r}.")
        names = await self._sample_names()
        if names and has_vanished:
            # Nothing has been invalidated since, so a shop that has changed proves nothing.
            changed = await changed_among(self._database, list(names))
            names = {i: name for i, name in names.items() if i not in changed}
        found = 0
        async for rows in self._store.read_in_parts(names, self._database.upkeep, with_hidden=True):
            found += sum(isinstance(row, Shop) and row.name == names[i] for i, row in rows.items())
        if names and found <= len(names) / 2:
            raise self._refuse(ours, f"it has only {found} of {len(names)} shops cached there.")

    async def _sample_names(self) -> dict[int, str]:
        names: dict[int, str] = {}
        async for ids in self._cache.scan_ids():
            values = await self._cache.values(ids, may_be_large=True)
            names |= {i: name for i, value in values.items() if (name := name_in(value))}
            if len(names) >= SAMPLE:
                break
        return names

    async def _replace(self, claim: Claim, ours: Identity, *, with_heartbeat: bool = False) -> None:
        """Sets `token`, unless another process has replaced the claim first."""
        token = secrets.token_hex(8)
        # A worker's claim is live from the start. Otherwise the next worker would take it for
        # abandoned, and they would replace each other's claims without end.
        echo = [ours.challenge] if with_heartbeat else []
        if await self._write_claim(claim.token, token, ours, *echo):
            self.token = token

    async def _read_claim(self) -> Claim:
        return await read_claim(self._cache.link, self._cache.keys)

    async def _write_claim(self, expected: str, token: str, ours: Identity, *echo: str) -> bool:
        arguments = (expected, token, ours.catalogue, ours.address, *echo)
        key = self._cache.keys.bookmark
        return bool(await self._cache.link.run("EVAL", _WRITE, 1, key, *arguments))

    def _refuse(self, ours: Identity, why: str) -> KeysRefused:
        keys = f"The keys {self._settings.prefix}* in Redis"
        return KeysRefused(f"{keys} are not those of {ours.address}: {why}\n{_WAYS_OUT}")


async def read_claim(link: RedisLink, keys: Keys) -> Claim:
    parts = await link.run("EVAL", _READ, 1, keys.bookmark)
    return Claim(*((part or b"").decode() for part in parts))


def require_service_settings(identity: Identity, settings: CacheSettings) -> None:
    """A wrong guess at either would break the other service, so the user is asked."""
    if identity.made_shop_table or settings.service == "none":
        return
    questions = []
    if settings.service is None:
        questions.append(_ASK_FOR_SERVICE.format(prefix=settings.prefix))
    if settings.service_zone is None:
        questions.append(_ASK_FOR_ZONE)
    if questions:
        cause = "Another service made tb_shop, and may share the keys in Redis."
        raise KeysRefused("\n".join([cause, *questions]))
