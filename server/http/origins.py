"""The origins whose pages may call the API."""

from urllib.parse import urlsplit


def parse_origin(text: str) -> str:
    """Spells it as a browser's Origin header does, since the two are compared as text."""
    url = urlsplit(text)
    if text != "*" and not (url.scheme and url.netloc and url.path in ("", "/")):
        raise ValueError(f"an origin must be like https://shop.example, but is {text!r}")
    return text.rstrip("/").lower()
