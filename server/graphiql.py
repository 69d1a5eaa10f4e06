"""The GraphiQL page. It uses the copies of its assets in static/vendor, or without them a CDN."""

import json
import zlib
from functools import partial
from pathlib import Path
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

STATIC = Path(__file__).with_name("static")
CDN = "https://cdn.jsdelivr.net/npm"

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}
# The page shares its URLs with queries by GET, and some CDNs pay no heed to Vary.
_PAGE_HEADERS = {"vary": "accept", "cache-control": "no-store"}
# Each file's URL has its version, so a browser keeps no old copy after an upgrade.
_FILE_HEADERS = {"cache-control": "max-age=86400"}


def routes() -> list[Route]:
    """The files are held in memory, so that a flood of requests for them opens none."""
    found = [Route(path, _redirect_to_page) for path in ("/", "/graphql/")]
    found.append(Route("/graphql", partial(_send, page(), _PAGE_HEADERS, "text/html")))
    for file in STATIC.rglob("*"):
        if media_type := _MEDIA_TYPES.get(file.suffix):
            send = partial(_send, file.read_bytes(), _FILE_HEADERS, media_type)
            found.append(Route(f"/graphiql/{file.relative_to(STATIC)}", send))
    return found


async def _send(body: str | bytes, headers: dict[str, str], media: str, _: Request) -> Response:
    return Response(body, headers=headers, media_type=media)


async def _redirect_to_page(request: Request) -> Response:
    """Unlike Starlette's own redirects it names no scheme or host, which a proxy may change."""
    prefix = request.scope.get("root_path", "").rstrip("/")
    query = request.scope["query_string"].decode("latin-1")  # a link's query and variables
    return RedirectResponse(f"{quote(prefix)}/graphql{'?' if query else ''}{query}")


def page() -> str:
    assets = json.loads((STATIC / "assets.json").read_text())
    version = zlib.crc32(b"".join(file.read_bytes() for file in sorted(STATIC.glob("*.*"))))
    template = (STATIC / "page.html").read_text()
    return template.format(assets="\n".join(_tag(**asset) for asset in assets), version=version)


def _tag(package: str, path: str, integrity: str) -> str:
    copy = f"vendor/{package}/{path}"
    url = f"graphiql/{copy}" if (STATIC / copy).exists() else f"{CDN}/{package}/{path}"
    checked = f'integrity="{integrity}" crossorigin="anonymous"'
    if path.endswith(".css"):
        return f'<link rel="stylesheet" href="{url}" {checked}>'
    return f'<script src="{url}" {checked}></script>'
