"""What `scripts/serve` asks pip for. A stand-in for the virtual environment notes it."""

import shutil
import subprocess
from pathlib import Path

import pytest

from support.shopql_server import environment

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("flags", "settings", "package"),
    [
        ([], {}, "."),
        ([], {"database_url": "sqlite:///mysql.db"}, "."),
        ([], {"database_url": "postgres://host/mysql"}, ".[postgres]"),
        ([], {"database_url_file": "url"}, ".[mysql]"),
        (["--database-url", "postgresql://host/a"], {"database_url_file": "url"}, ".[postgres]"),
        (["--database-url=mysql://host/a"], {}, ".[mysql]"),
    ],
)
def test_only_the_driver_for_the_url_is_installed(tmp_path, flags, settings, package):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "scripts", clone / "scripts")
    for name in ("pyproject.toml", "requirements.lock", "server/static/assets.json"):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).touch()
    (clone / "server/static/vendor").mkdir()
    (clone / ".venv/bin").mkdir(parents=True)
    for name in (".venv/bin/pip", ".venv/bin/python", ".venv/bin/shopql", "scripts/provide"):
        (clone / name).write_text('#!/bin/sh\necho "$@"\n')
        (clone / name).chmod(0o755)
    (tmp_path / "url").write_text("mariadb://host/shops\n")

    command = [clone / "scripts/serve", *flags]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment(**settings), text=True)
    assert f"--editable {package}\n" in output
    assert output.endswith(" ".join(["serve --demo", *flags]) + "\n")
