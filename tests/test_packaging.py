"""Each way to install gives a shopql that does its job from another directory."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.shopql_server import ShopqlServer

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_folder_of_code_is_listed_to_be_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        ".".join(("shopql", *file.parent.relative_to(ROOT).parts))
        for top in ("server", "schema", "resolvers", "data")
        for file in (ROOT / top).rglob("*.py")
    }
    assert set(listed) == folders


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """It begins empty. The libraries that one install brings stay there for the next."""
    directory = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", ".", cwd=directory)
    return directory


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_shopql_imports_and_serves(source, venv, need, tmp_path):
    pip, shopql = (sys.executable, "-m", "pip", "--python", venv), venv / "bin/shopql"
    run(*pip, "uninstall", "--yes", "shopql", cwd=tmp_path)
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", ROOT, cwd=tmp_path)
        [package] = tmp_path.glob("shopql-*.whl")
    else:
        need("git")
        package = f"git+{ROOT.as_uri()}"
    pinned = ("--constraint", ROOT / "requirements.lock")
    run(*pip, "install", "--no-compile", *pinned, package, cwd=tmp_path)

    (tmp_path / "schema.py").write_text("raise SystemExit('a module of the user was imported')")
    (tmp_path / "shops.csv").write_text("name,type\nInstalled,Tea\n")
    run(shopql, "import", "shops.csv", cwd=tmp_path)
    with ShopqlServer(tmp_path, program=(shopql,)) as server:
        shop = server.data("{ shop(id: 1) { name type { name } } }")["shop"]
        assert shop == {"name": "Installed", "type": {"name": "Tea"}}
        assert server.health()["status"] == "ok"
        assert server.http.get("/graphiql/start.js").status_code == 200
        has_assets = "graphiql/vendor/" in server.http.get("/graphql").text
        assert has_assets == (source == "wheel" and (ROOT / "server/static/vendor").exists())
