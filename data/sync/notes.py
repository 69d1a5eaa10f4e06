"""What the workers on one Redis tell each other, in further fields of the bookmark's hash."""

from shopql.data.cache.keys import Keys
from shopql.data.cache.link import RedisLink

# ARGV: the note's name, an epoch and a position. Within one epoch the position only grows.
_ADVANCE = """
local epoch, position = (redis.call('HGET', KEYS[1], ARGV[1]) or ''):match('(%S+) (%d+)')
if epoch ~= ARGV[2] or tonumber(position) < tonumber(ARGV[3]) then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[2] .. ' ' .. ARGV[3])
end
"""


class Notes:
    def __init__(self, link: RedisLink, keys: Keys) -> None:
        self._link = link
        self._key = keys.bookmark

    async def read(self, name: str) -> str | None:
        note: bytes | None = await self._link.run("HGET", self._key, name)
        return None if note is None else note.decode()

    async def write(self, name: str, note: str) -> None:
        await self._link.run("HSET", self._key, name, note)

    async def advance(self, name: str, epoch: str, position: int) -> None:
        """Notes a place in the change log as "epoch position", unless a later one is noted."""
        await self._link.run("EVAL", _ADVANCE, 1, self._key, name, epoch, position)
