"""Which worker looks for stale entries. One is enough, however many share the Redis."""

import secrets
from collections.abc import Awaitable, Callable

from shopql.data.cache import scripts
from shopql.data.cache.shop_cache import ShopCache
from shopql.data.sync.relay import Relay

TERM_MILLISECONDS = 700
"""If the leader has not renewed its term for this long, another worker leads."""
RENEW_SECONDS = 0.175  # four times in a term

# ARGV: a worker's name. Makes it the leader, unless another's term still lasts.
# A term with more time left than a whole one was timed by another server's clock, and is void.
_LEAD = f"""{scripts.NOW}
local holder, ends = unpack(redis.call('HMGET', KEYS[1], 'leader', 'leader_ends'))
local left, term = (tonumber(ends) or 0) - now, {TERM_MILLISECONDS}
if holder ~= ARGV[1] and left > 0 and left <= term then return 0 end
redis.call('HSET', KEYS[1], 'leader', ARGV[1], 'leader_ends', string.format('%.0f', now + term))
return 1
"""


class Leader:
    def __init__(self, cache: ShopCache, relay: Relay) -> None:
        self.term = 0
        """Goes up each time that this worker becomes the leader."""
        self._cache = cache
        self._relay = relay
        self._name = secrets.token_hex(8)
        self._held = False

    @property
    def active(self) -> bool:
        """Unless the relay is current, Redis is expected to differ from the database."""
        return self._held and self._relay.is_current

    async def try_to_lead(self) -> None:
        if self._relay.is_current:
            key = self._cache.keys.bookmark
            held = bool(await self._cache.link.run("EVAL", _LEAD, 1, key, self._name))
            if held and not self._held:
                self.term += 1
            self._held = held

    async def if_active(self, work: Callable[[], Awaitable[None]]) -> None:
        if self.active:
            await work()
