"""Copies the files in server/static/assets.json, and their licences, out of their npm packages."""

import base64
import hashlib
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

STATIC = Path(__file__).parents[1] / "server" / "static"


def main() -> None:
    assets = json.loads((STATIC / "assets.json").read_text())
    packages = sorted({asset["package"] for asset in assets})
    print("Fetching", *packages, "for GraphiQL", file=sys.stderr)
    with tempfile.TemporaryDirectory() as directory:
        fetched = subprocess.run(
            [
                "npm",
                "pack",
                "--loglevel=error",
                "--fetch-retries=0",
                "--fetch-timeout=20000",
                *packages,
            ],
            cwd=directory,
            stdout=subprocess.DEVNULL,
        )
        if fetched.returncode:
            sys.exit("npm could not fetch them.")
        for asset in assets:
            archive = Path(directory, asset["package"].replace("@", "-") + ".tgz")
            copy(archive, **asset)


def copy(archive: Path, package: str, path: str, integrity: str) -> None:
    with tarfile.open(archive) as tar:
        files = {name: tar.extractfile(f"package/{name}").read() for name in (path, "LICENSE")}
    if "sha384-" + base64.b64encode(hashlib.sha384(files[path]).digest()).decode() != integrity:
        sys.exit(f"{package}/{path} is not the file that assets.json pins.")
    for name, content in files.items():
        target = STATIC / "vendor" / package / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)


if __name__ == "__main__":
    main()
