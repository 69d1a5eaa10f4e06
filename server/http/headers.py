"""What the headers of a request ask for: media types, encodings, origins and caching."""

import re

JSON = b"application/json; charset=utf-8"
GRAPHQL_JSON = b"application/graphql-response+json; charset=utf-8"

# Two values of Cache-Control. See also `shared_for`.
NEVER_STORED = b"no-store"
PRIVATE = b"private, no-cache"

Headers = dict[bytes, bytes]

# Several lines of one of these are read as one list. For Host, that is how a second one shows.
_LISTS = (b"accept", b"accept-encoding", b"expect", b"if-none-match", b"host")
_MAX_LENGTH = 1000  # of a header worth reading
_COMMA = ord(",")  # bytes are searched far faster for a number than for other bytes
_QUALITY = re.compile(rb";\s*q=([01](?:\.[0-9]*)?)")
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://[^\s/?#@*]+")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def by_name(lines: list[tuple[bytes, bytes]]) -> Headers:
    headers = dict(lines)
    if len(headers) < len(lines):
        for name in headers.keys() & _LISTS:
            headers[name] = b", ".join(value for each, value in lines if each == name)
    return headers


def is_host_valid(headers: Headers, http_version: str) -> bool:
    """With none or two, a proxy could take the request for another site's (RFC 9112, 3.2)."""
    host = headers.get(b"host")
    return http_version != "1.1" if host is None else _COMMA not in host


def media_type_for(accept: bytes) -> bytes:
    if b"+json" not in accept:
        return JSON
    quality = _quality(accept, b"application/graphql-response+json")
    return GRAPHQL_JSON if quality and quality >= _quality(accept, b"application/json") else JSON


def prefers_html(accept: bytes) -> bool:
    """Whether this is what a browser sends for a link that it follows."""
    # Java's HttpURLConnection asks for HTML by default, in a header that ends like no browser's.
    is_java = accept.endswith(b"*/*; q=.2")
    return b"json" not in accept and _quality(accept, b"text/html") > 0 and not is_java


def accepts_gzip(headers: Headers) -> bool:
    return _quality(headers.get(b"accept-encoding", b""), b"gzip") > 0


def is_json(content_type: bytes) -> bool:
    if content_type == b"application/json":
        return True
    media_type, *parameters = content_type.lower().replace(b" ", b"").replace(b'"', b"").split(b";")
    charsets = {each for each in parameters if each.startswith(b"charset=")}
    return media_type == b"application/json" and charsets <= {b"charset=utf-8", b"charset=utf8"}


def _quality(header: bytes, choice: bytes) -> float:
    for entry in header[:_MAX_LENGTH].lower().split(b","):
        if entry.partition(b";")[0].strip() == choice:
            stated = _QUALITY.search(entry)
            return float(stated[1]) if stated else 1.0
    return 0.0


def parse_origin(text: str) -> str:
    """Spells it as a browser's Origin header does, since the two are compared as text."""
    origin = text.removesuffix("/").lower()
    if origin != "*" and not _ORIGIN.fullmatch(origin):
        raise ValueError(f"an origin must be like https://shop.example, but is {text!r}")
    scheme = origin.partition(":")[0]
    return origin.removesuffix(_DEFAULT_PORTS.get(scheme, ""))


def shared_for(seconds: int) -> bytes:
    """The Cache-Control of a reply that is the same for everyone."""
    return b"public, max-age=%d" % seconds if seconds else b"no-cache"


def is_held_by_client(request: Headers, etag: bytes) -> bool:
    held = request.get(b"if-none-match", b"")
    # The header is a list of tags, from which a proxy may have taken the `W/` of a weak one.
    # Each tag is in quotes, so ours cannot match a part of another.
    return held.strip() == b"*" or etag.removeprefix(b"W/") in held
