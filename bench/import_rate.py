"""`shopql import` of a million rows, against the sqlite3 shell's `.import` of the same file."""

import csv
import json
import os
import subprocess
import time
from statistics import median

import harness

from support.shopql_server import SHOPQL, environment

ROWS = 1_000_000
ROUNDS = 3


def measure(command, directory):
    """Seconds, and peak memory in MB."""
    begun = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=directory, env=environment(), **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    return time.perf_counter() - begun, usage.ru_maxrss * 1024 / 1e6


def main():
    with harness.scratch() as directory:
        shops = harness.write_shops(directory / "shops.csv", range(1, ROWS + 1))
        lines = directory / "shops.jsonl"
        with shops.open(newline="") as source, lines.open("w") as target:
            target.writelines(json.dumps(row) + "\n" for row in csv.DictReader(source))
        commands = {
            "sqlite3 `.import`, CSV": ["sqlite3", "plain.db", f".import --csv {shops} shops"],
            "`shopql import`, CSV": [SHOPQL, "import", shops],
            "`shopql import`, JSON Lines": [SHOPQL, "import", lines],
        }
        runs = {title: [] for title in commands}
        for _ in range(ROUNDS):
            for title, command in commands.items():
                with harness.scratch() as empty:
                    runs[title].append(measure(command, empty))

    seconds = {title: median(s for s, _ in each) for title, each in runs.items()}
    baseline = next(iter(seconds.values()))
    harness.print_table(
        ["a million rows", "seconds", "rate against sqlite3", "peak memory, MB"],
        [
            [title, f"{s:.1f}", f"{baseline / s:.2f}", f"{max(mb for _, mb in runs[title]):.0f}"]
            for title, s in seconds.items()
        ],
    )


if __name__ == "__main__":
    main()
