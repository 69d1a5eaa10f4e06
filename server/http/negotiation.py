"""Reading the Accept, Accept-Encoding and Content-Type headers."""

import re

JSON = b"application/json; charset=utf-8"
GRAPHQL_JSON = b"application/graphql-response+json; charset=utf-8"

_MAX_LENGTH = 1000  # of a header worth reading
_QUALITY = re.compile(rb";\s*q=([01](?:\.[0-9]*)?)")


def media_type_for(accept: bytes) -> bytes:
    if b"+json" not in accept:
        return JSON
    quality = _quality(accept, b"application/graphql-response+json")
    return GRAPHQL_JSON if quality and quality >= _quality(accept, b"application/json") else JSON


def prefers_html(accept: bytes) -> bool:
    """Whether this is what a browser sends for a link that it follows."""
    # Java's HttpURLConnection asks for HTML by default, in a header that ends like no browser's.
    is_java = accept.endswith(b"*/*; q=.2")
    return b"json" not in accept and accepts(accept, b"text/html") and not is_java


def accepts(header: bytes, choice: bytes) -> bool:
    return bool(header) and _quality(header, choice) > 0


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
