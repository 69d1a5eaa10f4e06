"""The Redis user that docs/operating.md describes, read from that very page."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/operating.md").read_text()


def add_documented_user(node, *cases):
    """Adds `shopql`, with the password `hush`. `cases` name rows of the table of additions."""
    rules = re.search(r"ACL SETUSER[^`]+", PAGE)[0].replace("PASSWORD", "hush").split()
    for case in cases:
        rules += re.search(rf"\| {case} \| `(\+.+)` \|", PAGE)[1].replace("\\", "").split()
    node.client.execute_command(*rules)
