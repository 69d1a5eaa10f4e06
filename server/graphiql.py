"""The GraphiQL page. It uses the copies of its assets in static/vendor, or without them a CDN."""

import json
import zlib
from pathlib import Path
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

STATIC = Path(__file__).with_name("static")
CDN = "https://cdn.jsdelivr.net/npm"

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>shopql</title>
<link rel="icon" href="data:,">
{assets}
<link rel="stylesheet" href="{layout}">
</head>
<body>
<div id="graphiql">
  GraphiQL could not be loaded. Without access to its CDN, run scripts/setup in a clone of shopql
  and install from there.
</div>
<script src="{examples}"></script>
<script src="{storage}"></script>
<script src="{start}"></script>
</body>
</html>
"""


def routes() -> list[BaseRoute]:
    html = page()

    async def show(_: Request) -> Response:
        # The page shares its URLs with queries by GET, and some CDNs pay no heed to Vary.
        return HTMLResponse(html, headers={"vary": "accept", "cache-control": "no-store"})

    files = StaticFiles(directory=STATIC, follow_symlink=True)
    return [
        Route("/", _redirect_to_page),
        Route("/graphql", show),
        Route("/graphql/", _redirect_to_page),
        Mount("/graphiql", files),
    ]


async def _redirect_to_page(request: Request) -> Response:
    """Unlike Starlette's own redirects it names no scheme or host, which a proxy may change."""
    prefix = request.scope.get("root_path", "").rstrip("/")
    query = request.scope["query_string"].decode("latin-1")  # a link's query and variables
    return RedirectResponse(f"{quote(prefix)}/graphql{'?' if query else ''}{query}")


def page() -> str:
    assets = json.loads((STATIC / "assets.json").read_text())
    return _PAGE.format(
        assets="\n".join(_tag(**asset) for asset in assets),
        layout=_own_url("layout.css"),
        examples=_own_url("examples.js"),
        storage=_own_url("storage.js"),
        start=_own_url("start.js"),
    )


def _own_url(name: str) -> str:
    """It changes with the file, so that a browser does not keep an old copy after an upgrade."""
    return f"graphiql/{name}?v={zlib.crc32((STATIC / name).read_bytes()):x}"


def _tag(package: str, path: str, integrity: str) -> str:
    copy = f"vendor/{package}/{path}"
    url = f"graphiql/{copy}" if (STATIC / copy).exists() else f"{CDN}/{package}/{path}"
    checked = f'integrity="{integrity}" crossorigin="anonymous"'
    if path.endswith(".css"):
        return f'<link rel="stylesheet" href="{url}" {checked}>'
    return f'<script src="{url}" {checked}></script>'
