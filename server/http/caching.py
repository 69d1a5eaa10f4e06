"""What browsers and CDNs may do with the reply to a GET."""

import asyncio
import hashlib

HASH_IN_THREAD_FROM_BYTES = 2**18

NEVER_STORED = (b"cache-control", b"no-store")


class CachePolicy:
    def __init__(self, max_age: int = 0, *, is_personal: bool = False, has_cors: bool = False):
        """`is_personal` says that any reply may depend on who asks, in ways that we cannot see."""
        self._is_personal = is_personal
        self._shared = b"public, max-age=%d" % max_age if max_age else b"no-cache"
        # With `authorization` here, a writer is never given a copy from before its write.
        # The CORS middleware adds `origin` too, but `shopql serve` answers a request that has no
        # Origin header without it.
        self._vary = b"accept, accept-encoding, authorization" + (b", origin" if has_cors else b"")

    def headers(self, request: dict[bytes, bytes], etag: bytes) -> list[tuple[bytes, bytes]]:
        """For a reply that has no errors."""
        is_private = self._is_personal or b"authorization" in request or b"cookie" in request
        control = b"private, no-cache" if is_private else self._shared
        return [(b"etag", etag), (b"cache-control", control), (b"vary", self._vary)]


async def etag_of(media_type: bytes, body: bytes | list[bytes]) -> bytes:
    """It is a weak one, because it also stands for the same body when that is gzipped."""
    parts = [media_type, *body] if isinstance(body, list) else [media_type, body]
    is_long = sum(map(len, parts)) >= HASH_IN_THREAD_FROM_BYTES
    return b'W/"%s"' % (await asyncio.to_thread(_digest, parts) if is_long else _digest(parts))


def is_held_by_client(request: dict[bytes, bytes], etag: bytes) -> bool:
    held = request.get(b"if-none-match", b"")
    # The header is a list of tags, from which a proxy may have taken the `W/` of a weak one.
    # Each tag is in quotes, so ours cannot match a part of another.
    return held.strip() == b"*" or etag.removeprefix(b"W/") in held


def _digest(parts: list[bytes]) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:32].encode()
