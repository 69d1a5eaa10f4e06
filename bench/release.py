"""Release 0.1.0, for the benchmarks that compare with it."""

import subprocess
import sys
from pathlib import Path

import harness

COMMIT = "ad17cb9"


def add_release_flag(parser):
    parser.add_argument("--release", type=Path, help="0.1.0's shopql command, if already installed")


def install_release(directory):
    """Returns its shopql command."""
    source, venv = directory / "release", directory / "venv"
    subprocess.run(["git", "clone", "-q", harness.BENCH.parent, source], check=True)
    subprocess.run(["git", "-C", source, "checkout", "-q", COMMIT], check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pip = [venv / "bin/pip", "install", "-q", "-c", source / "requirements.lock", source]
    subprocess.run(pip, check=True, capture_output=True)
    return venv / "bin/shopql"
