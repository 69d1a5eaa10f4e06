"""The last release, for the benchmarks that compare with it."""

import subprocess
import sys
from pathlib import Path

import harness

RELEASE, COMMIT = "0.2.0", "a20a6bc"


def add_release_flag(parser):
    parser.add_argument("--release", type=Path, help=f"{RELEASE}'s shopql command, if installed")


def install_release(directory, commit=COMMIT):
    """Returns its shopql command."""
    source, venv = directory / "release", directory / "venv"
    subprocess.run(["git", "clone", "-q", harness.BENCH.parent, source], check=True)
    subprocess.run(["git", "-C", source, "checkout", "-q", commit], check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    package = f"{source}[mysql,postgres]"
    pip = [venv / "bin/pip", "install", "-q", "-c", source / "requirements.lock", package]
    subprocess.run(pip, check=True, capture_output=True)
    return venv / "bin/shopql"
