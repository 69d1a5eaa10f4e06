"""For tests that run the application in their own process."""

import re
from pathlib import Path

from support.shopql_server import TOKEN

PAGE = Path(__file__).parents[2] / "docs/embedding.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)


def example(marker):
    """The code of the one example in docs/embedding.md that holds `marker`."""
    [code] = [each for each in EXAMPLES if marker in each]
    return code


def run_example(marker):
    names = {"__name__": __name__}
    exec(example(marker), names)
    return names["app"]


def ask(client, query, prefix="", **variables):
    body = {"query": query, "variables": variables}
    headers = {"authorization": f"Bearer {TOKEN}"}
    return client.post(f"{prefix}/graphql", json=body, headers=headers).json()


def create(client, prefix="", **shop):
    query = "mutation($shop: ShopInput!) { createShop(input: $shop) { id } }"
    return ask(client, query, prefix, shop=shop)["data"]["createShop"]["id"]


def metric(client, sample, prefix=""):
    lines = (line.rpartition(" ") for line in client.get(f"{prefix}/metrics").text.splitlines())
    return next(float(value) for name, _, value in lines if name == sample)
