"""Shops in Redis: reading them, filling them under a lease, and invalidating them.

`values.py` describes what a key may hold, and `scripts.py` what a lease is.
"""

import asyncio
import random
import secrets
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Literal

from shopql.data.cache import scripts
from shopql.data.cache.copies import Copies
from shopql.data.cache.keys import Keys
from shopql.data.cache.link import CacheUnavailable, Command, RedisLink
from shopql.data.cache.read_size import MAX_BATCH_IDS, ReadSize
from shopql.data.cache.values import (
    EMPTY_STALE_ENVELOPE,
    Partial,
    ShopFormat,
    as_envelope,
    in_envelope,
)
from shopql.data.hiding import HidingRule
from shopql.data.own_fields import OwnField
from shopql.data.records import Answer, LargeShop, Shop
from shopql.data.util.pages import pages_of

LEASE_MILLISECONDS = 3000
BYTES_PER_FILL = 10**6
"""A fill that has more to write is split into several calls, so that none of them times out."""
SIZE_SAMPLE = 50
"""How many values a worker looks at when it starts."""

Filling = tuple[bytes, str | int]
"""The value to write for an answer, and how. See `scripts.FILL`."""

_NEVER_CACHED = (Exception, LargeShop)

Service = Literal["none", "plain", "envelope"]
"""How another service that shares the keys caches a shop."""


@dataclass(frozen=True)
class CacheSettings:
    prefix: str = "cache:shop:"
    shop_ttl: int = 1800
    absent_ttl: int = 120
    service: Service | None = None
    service_zone: tzinfo | None = None
    memory_bytes: int = 128 * 10**6
    is_private: bool = False
    """Whether this is the Redis that shopql runs for one database, and that nothing else uses."""

    @property
    def keeps_envelopes(self) -> bool:
        return self.service == "envelope"


@dataclass
class Found:
    """What Redis knows of some ids. None stands for "no such shop"."""

    answers: dict[int, Shop | None] = field(default_factory=dict)
    ran_out: dict[int, Shop | None] = field(default_factory=dict)
    """Shops that must be read again, but that will do while the database is down. They come from
    envelopes that are past their expireTime, plain values that should be envelopes, and values
    that lack an own field."""
    unproven: list[int] = field(default_factory=list)
    """Shops that may be hidden. They must be read again, and are not served if that fails."""
    ends: dict[int, float] = field(default_factory=dict)
    """When each of the envelopes among `answers` runs out, in seconds since 1970."""


@dataclass(frozen=True)
class Lease:
    """The right to fill `ids`. Of the other ids asked for, `found` were filled meanwhile."""

    token: str
    ids: list[int]
    envelopes: set[int]
    """Those of `ids` whose key holds an expired envelope."""
    found: dict[int, Shop | None]


class ShopCache:
    def __init__(
        self, link: RedisLink, settings: CacheSettings, database_zone: Callable[[], tzinfo]
    ) -> None:
        self.link = link
        self.settings = settings
        self.keys = Keys(settings.prefix)
        self.format = ShopFormat(settings.service_zone, database_zone)
        self.copies = Copies(settings.memory_bytes)
        self.marked_stale: asyncio.Queue[list[int]] = asyncio.Queue()
        """The ids of the envelopes that this process has marked, and has yet to refresh."""
        self.read_size = ReadSize()

    def use_layout(self, fields: tuple[OwnField, ...], rule: HidingRule | None) -> None:
        self.format.use_own_fields(fields)
        self.format.use_hiding_rule(rule)
        self.copies.drop_all()

    async def get(self, ids: Collection[int]) -> Found:
        """What Redis knows of these ids, from one MGET. The worker keeps copies of it."""
        with self.copies.fetching(ids) as unchanged:
            found = await self._interpret(await self.values(ids))
            self.copies.keep(unchanged, found.answers, found.ends)
        return found

    async def values(self, ids: Collection[int], *, may_be_large: bool = False) -> dict[int, bytes]:
        """The value of each of these ids that has one, unless it is very large.

        An MGET of many large values could time out, and open the breaker for everyone. So if they
        `may_be_large`, and for a while after one has been met, a slower script takes its place.
        """
        ids, key = list(ids), self.keys.shop
        if may_be_large or self.read_size.expects_oversized:
            replies = await self.inspect(ids)
        else:
            groups = await self.link.run_by_slot(ids, key, lambda some: ("MGET", *map(key, some)))
            replies = _by_id(groups)
        values = {i: value for i, value in replies.items() if isinstance(value, bytes)}
        self.read_size.note(values.values())
        if self.read_size.expects_oversized:
            return {i: v for i, v in values.items() if len(v) <= scripts.MAX_VALUE_BYTES}
        return values

    async def inspect(self, ids: Sequence[int]) -> dict[int, bytes | int]:
        """For each of these ids that has a key, its value or a number from `scripts.INSPECT`."""
        replies = await self._run_script(scripts.INSPECT, ids)
        if scripts.TOO_LARGE in replies.values():
            self.read_size.note_oversized()
        return {i: reply for i, reply in replies.items() if reply is not None}

    async def sample_sizes(self) -> None:
        """Learns how large the cached values are, so that the first MGET is not far too large."""
        first_page = await anext(self.scan_ids())
        await self.values(first_page[:SIZE_SAMPLE], may_be_large=True)

    async def scan_ids(self) -> AsyncIterator[list[int]]:
        """The cached ids, a page at a time. A page may be empty."""
        async for keys in self.link.scan(self.keys.shops_pattern):
            yield self.keys.ids_of(keys)

    async def lease(self, ids: Collection[int]) -> Lease:
        """Takes the lease on each of these ids that still has no usable value, if it is free."""
        token = secrets.token_hex(8)
        terms = (token, LEASE_MILLISECONDS, _now())
        replies = await self._run_with_leases(scripts.LEASE, terms, dict.fromkeys(ids, ()))
        found = await self._interpret({i: r for i, r in replies.items() if isinstance(r, bytes)})
        if useless := {i: [replies[i]] for i in (*found.ran_out, *found.unproven)}:
            # The script can judge only an envelope's age, so it is told that these are of no use.
            # They are replaced rather than deleted, as the other service can use them meanwhile.
            replies |= await self._run_with_leases(scripts.LEASE, terms, useless)
        envelopes = {i for i, reply in replies.items() if reply == scripts.LEASE_TAKEN_ON_ENVELOPE}
        cold = [i for i, reply in replies.items() if reply == scripts.LEASE_TAKEN]
        return Lease(token, [*cold, *envelopes], envelopes, found.answers)

    async def fill(self, lease: Lease, answers: Mapping[int, Answer]) -> None:
        """Writes back the answers whose lease still holds, and gives up all the leases."""
        with suppress(CacheUnavailable):  # the answers are right all the same
            for fillings in self._fillings_in_parts(lease, answers):
                self.read_size.note([value for value, _ in fillings.values()])
                await self._run_with_leases(scripts.FILL, [lease.token], fillings)

    async def invalidate(self, ids: Sequence[int]) -> None:
        """Deletes these shops' keys, except for envelopes, which are marked stale instead."""
        for some in pages_of(ids, MAX_BATCH_IDS):
            # The leases go first. The other way round, a fill could land between the two steps.
            await self._unlink(list(map(self.keys.lease, some)))
            await self._invalidate_keys(some)

    async def invalidate_all(self) -> None:
        """Does the same for every cached shop. This is called a sweep."""
        async for leases in self.link.scan(self.keys.leases_pattern):
            await self._unlink(leases)
        async for ids in self.scan_ids():
            await self._invalidate_keys(ids)

    async def _interpret(self, values: dict[int, bytes]) -> Found:
        """What these values say. Broken ones are invalidated, so that their keys can be filled."""
        found = Found()
        broken = []
        now = _now()
        has_own_fields = bool(self.format.own_fields)
        keeps_envelopes, has_proof = self.settings.keeps_envelopes, self.format.has_proof
        for shop_id, value in values.items():
            envelope = as_envelope(value)
            if envelope and envelope.is_marked_stale:
                continue
            try:
                shop = self.format.decode(shop_id, value, envelope)
                if has_proof and shop and not has_proof(envelope.data if envelope else value):
                    found.unproven.append(shop_id)
                    continue
            except ValueError:
                broken.append(shop_id)
            else:
                is_due = envelope.expire_time <= now if envelope else keeps_envelopes and shop
                if is_due or (has_own_fields and isinstance(shop, Partial)):
                    found.ran_out[shop_id] = shop
                    continue
                found.answers[shop_id] = shop
                if envelope:
                    found.ends[shop_id] = envelope.expire_time / 1000
        if broken:
            await self._invalidate_keys(broken)
        return found

    def _fillings_in_parts(
        self, lease: Lease, answers: Mapping[int, Answer]
    ) -> Iterator[dict[int, Filling]]:
        fillings: dict[int, Filling] = {}
        size = 0
        for shop_id in lease.ids:
            if shop_id not in answers or isinstance(answer := answers[shop_id], _NEVER_CACHED):
                fillings[shop_id] = b"", "nothing"
            else:
                fillings[shop_id] = self._filling(answer, shop_id in lease.envelopes)
            size += len(fillings[shop_id][0])
            if size > BYTES_PER_FILL:
                yield fillings
                fillings, size = {}, 0
        yield fillings

    def _filling(self, answer: Shop | None, is_envelope: bool) -> Filling:
        # TTLs are shortened at random, so that the keys of one batch expire gradually.
        seconds = self.settings.shop_ttl if answer else self.settings.absent_ttl
        ttl = int(1000 * seconds * random.uniform(0.9, 1))
        if answer is None:
            return b"", "delete" if is_envelope else ttl
        plain = self.format.encode(answer)
        if self.settings.keeps_envelopes or is_envelope:
            action = "lasting" if self.settings.keeps_envelopes else "envelope"
            return in_envelope(plain, _now() + ttl), action
        # JSON takes six bytes for a control character, and such a value would never be read back.
        return (plain, ttl) if len(plain) <= scripts.MAX_VALUE_BYTES else (b"", "nothing")

    async def _invalidate_keys(self, ids: Sequence[int]) -> None:
        # Beside a service that keeps envelopes, a shop with no key needs one too: it may be new.
        in_place = EMPTY_STALE_ENVELOPE if self.settings.keeps_envelopes else b""
        replies = await self._run_script(scripts.INVALIDATE, ids, in_place)
        if marked := [i for i, is_marked in replies.items() if is_marked]:
            self.marked_stale.put_nowait(marked)

    async def _run_script(
        self, script: str, ids: Sequence[int], *arguments: bytes
    ) -> dict[int, Any]:
        """The reply for each id, from a script that takes shops' keys and must not be skipped."""

        def command(group: list[int]) -> Command:
            return "EVAL", script, len(group), *map(self.keys.shop, group), *arguments

        replies = _by_id(await self.link.run_by_slot(ids, self.keys.shop, command))
        # Keys on both sides of a moving slot cannot be used together, but each can by itself.
        for shop_id in (i for i in ids if i not in replies):
            [replies[shop_id]] = await self.link.run(*command([shop_id]))
        return replies

    async def _run_with_leases(
        self, script: str, arguments: Sequence[object], for_each: Mapping[int, Sequence[object]]
    ) -> dict[int, Any]:
        """The same for a script that takes each shop's key and lease, and may be skipped.

        `for_each` has the ids, and the further arguments of each.
        """

        def command(group: list[int]) -> Command:
            keys = [key for i in group for key in (self.keys.shop(i), self.keys.lease(i))]
            further = (argument for i in group for argument in for_each[i])
            # EVAL, not EVALSHA: the scripts are short, and a restart of Redis cannot lose them.
            return "EVAL", script, len(keys), *keys, *arguments, *further

        return _by_id(await self.link.run_by_slot(list(for_each), self.keys.shop, command))

    async def _unlink(self, keys: list[bytes]) -> None:
        await self.link.run_by_slot(keys, bytes, lambda group: ("UNLINK", *group))


def _now() -> int:
    """In milliseconds since 1970, as an envelope's expireTime is."""
    return int(time.time() * 1000)


def _by_id(replies: list[tuple[list[int], Any]]) -> dict[int, Any]:
    """Each id's part of its group's reply. A group whose script could not run has none."""
    return {i: part for ids, reply in replies if reply for i, part in zip(ids, reply, strict=True)}
