"""The GraphiQL page. It uses the copies of its assets in static/vendor, or without them a CDN."""

import json
from pathlib import Path
from string import Template

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

STATIC = Path(__file__).with_name("static")
CDN = "https://cdn.jsdelivr.net/npm"


def routes() -> list[BaseRoute]:
    html = page()

    async def show(_: Request) -> Response:
        return HTMLResponse(html, headers={"vary": "accept"})

    files = StaticFiles(directory=STATIC, follow_symlink=True)
    return [Route("/graphql", show), Mount("/graphiql", files)]


def page() -> str:
    assets = json.loads((STATIC / "assets.json").read_text())
    template = Template((STATIC / "graphiql.html").read_text())
    return template.substitute(assets="\n".join(_tag(**asset) for asset in assets))


def _tag(package: str, path: str, integrity: str) -> str:
    copy = f"vendor/{package}/{path}"
    url = f"graphiql/{copy}" if (STATIC / copy).exists() else f"{CDN}/{package}/{path}"
    checked = f'integrity="{integrity}" crossorigin="anonymous"'
    if path.endswith(".css"):
        return f'<link rel="stylesheet" href="{url}" {checked}>'
    return f'<script src="{url}" {checked}></script>'
