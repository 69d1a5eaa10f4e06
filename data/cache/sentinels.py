"""Asking Redis Sentinel which server is the master.

After a failover the old master may go on calling itself one, for seconds or for as long as it is
cut off. Only the Sentinels know better. So a worker asks them each time that it relays changes to
Redis, and not just when a connection breaks, as redis-py's own Sentinel client does.

Having relayed, a worker trusts Redis for FRESH_SECONDS at most. So once that time has gone by since
the Sentinels named a new master, no worker believes the old one. Until then the new one is not
used: a write that was invalidated there alone could be acknowledged while another worker still
read the old one.
"""

import asyncio
import math
import time
from typing import Any

from redis.asyncio import ConnectionPool, Redis
from redis.exceptions import AuthenticationError, RedisError, ResponseError

from shopql.data.cache.redis_url import Address, RedisUrl
from shopql.data.cache.server_info import WrongServer
from shopql.data.freshness import FRESH_SECONDS
from shopql.data.util.deadline import Deadline
from shopql.data.util.logs import one_line

ANSWER_SECONDS = 0.5
"""Half of the time for which Redis is trusted, so that one silent Sentinel does not end that."""
SKIP_SECONDS = 10
"""A silent Sentinel is not asked for this long, so that it does not slow every pass."""


class Sentinels:
    def __init__(self, url: RedisUrl, client_options: dict[str, Any]) -> None:
        self._name = url.master_name
        self._sentinels = [_Sentinel(address, url, client_options) for address in url.sentinels]
        self._master: Address | None = None
        self._has_asked = False
        self._settled_at = -math.inf  # from when no worker believes an earlier master
        self._usable_at = -math.inf  # from when `master` gives this one out

    async def master(self) -> Address:
        """The master that all the Sentinels who answer agree on. Raises RedisError if none is."""
        is_first_time, self._has_asked = not self._has_asked, True
        master = await self._ask_all()
        now = time.monotonic()
        if master != self._master:
            self._master, self._settled_at = master, now + FRESH_SECONDS
            # The first time, nothing says that there was a failover. A command such as import
            # need not wait, and a starting worker waits in `outlast_earlier_master`.
            self._usable_at = now if is_first_time else self._settled_at
        if now < self._usable_at:
            raise RedisError(f"{master[0]} port {master[1]} is taking over as the master")
        return master

    async def outlast_earlier_master(self) -> None:
        await asyncio.sleep(max(0, self._settled_at - time.monotonic()))

    async def close(self) -> None:
        for sentinel in self._sentinels:
            await sentinel.client.aclose()

    async def _ask_all(self) -> Address:
        now = time.monotonic()
        asked = [each for each in self._sentinels if each.skipped_until <= now]
        answers = await asyncio.gather(*(each.ask(self._name) for each in asked))
        masters = {answer for answer in answers if isinstance(answer, tuple)}
        if not masters:
            for sentinel in self._sentinels:
                sentinel.skipped_until = -math.inf
            errors = [answer for answer in answers if isinstance(answer, Exception)]
            if all(isinstance(error, WrongServer) for error in errors):
                raise errors[0]
            raise RedisError(f"no Sentinel names the master: {one_line(errors[0])}")
        for sentinel, answer in zip(asked, answers, strict=True):
            if isinstance(answer, TimeoutError):
                sentinel.skipped_until = now + SKIP_SECONDS
        if len(masters) > 1:
            raise RedisError("the Sentinels name different masters")
        return masters.pop()


class _Sentinel:
    def __init__(self, address: Address, url: RedisUrl, client_options: dict[str, Any]) -> None:
        self.skipped_until = -math.inf
        options = url.options | client_options
        options.update(host=address[0], port=address[1], db=0)
        self._masters_login: dict[str, Any] = {
            name: options.pop(name) for name in ("username", "password") if name in options
        }
        self._options = options
        self._log_in_with(url.sentinel_login)

    async def ask(self, name: str) -> Address | Exception:
        try:
            async with Deadline(ANSWER_SECONDS):
                reply = await self._ask(name)
        except AuthenticationError:
            return WrongServer("the Sentinels reject the login; see sentinel_password in the URL")
        except (RedisError, OSError) as error:
            if isinstance(error, ResponseError) and "unknown command" in str(error):
                return WrongServer("the server is no Sentinel, so its URL must begin redis://")
            return error
        if not reply:
            return WrongServer("the Sentinels know no master by the name in the URL")
        return reply[0].decode(), int(reply[1])

    async def _ask(self, name: str) -> Any:
        client: Any = self.client
        try:
            return await client.execute_command("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name)
        except AuthenticationError:
            # Sentinels commonly have either no password or the master's. One that has none
            # refuses a login, so the master's is sent only once a login has been asked for.
            if self._login or not self._masters_login:
                raise
            self._log_in_with(self._masters_login)
            await client.aclose()
            return await self._ask(name)

    def _log_in_with(self, login: dict[str, Any]) -> None:
        self._login = login
        self.client = Redis.from_pool(ConnectionPool(**self._options, **login))
