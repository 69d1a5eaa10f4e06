"""The requests that the speed benchmark sends."""

import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass

WARM = range(1, 10_001)
SENTINELS = range(9_000_001, 9_001_001)
LARGE = range(1, 100_001)
COLD = range(100_001, 200_001)

FIELDS = "id name typeId area address x y avgPrice sold comments score openHours"
ONE = f"query Shop($id: ID!) {{ shop(id: $id) {{ {FIELDS} }} }}"
MANY = f"query Shops($ids: [ID!]!) {{ shops(ids: $ids) {{ {FIELDS} }} }}"
SCREEN = """query ShopScreen($id: ID!, $related: [ID!]!, $withPrices: Boolean!) {
  current: shop(id: $id) {
    ...ShopDetails
    __typename
  }
  related: shops(ids: $related) {
    ...ShopCard
    __typename
  }
}

fragment ShopDetails on Shop {
  %(fields)s
  %(more)s
  __typename
}

fragment ShopCard on Shop {
  id
  title: name
  area
  price: avgPrice @include(if: $withPrices)
  score
  %(more)s
  __typename
}"""
MORE = "type { name __typename } images createTime"

_rng = random.Random(1)
_ids = [*WARM, *SENTINELS]
_cold_ids = itertools.cycle(COLD)
_serials = itertools.count()


def pick(count, among=_ids):
    return [str(i) for i in _rng.choices(among, k=count)]


def one(shop_id=None):
    return {"query": ONE, "variables": {"id": str(shop_id or pick(1)[0])}}


def many(ids):
    return {"query": MANY, "variables": {"ids": ids}}


def screen(more=""):
    variables = {"id": pick(1)[0], "related": pick(10), "withPrices": True}
    query = SCREEN % {"fields": FIELDS, "more": more}
    return {"operationName": "ShopScreen", "variables": variables, "query": query}


def never_repeated():
    return {"query": f"query Q{next(_serials)} {{ shop(id: {pick(1)[0]}) {{ {FIELDS} }} }}"}


@dataclass(frozen=True)
class Workload:
    title: str
    body: Callable[[], object]
    bodies: int = 5000
    against: str = "Bun"
    with_writes: bool = False


WORKLOADS = {
    # It goes first, as its shops only just fit in a worker's memory with one selection each.
    "large": Workload("100 ids among 100,000 shops", lambda: many(pick(100, LARGE)), 10_000),
    "one": Workload("one shop(id)", one, 50_000),
    "many": Workload("shops with 100 ids", lambda: many(pick(100))),
    "batch": Workload("an array of 20 operations", lambda: [one() for _ in range(20)]),
    "screen": Workload("an Apollo Client screen", screen, 20_000),
    "rich": Workload("that screen with types, images and times", lambda: screen(MORE), 20_000),
    "one_writes": Workload("one shop(id), with writes", one, 50_000, with_writes=True),
    "many_writes": Workload("100 ids, with writes", lambda: many(pick(100)), with_writes=True),
    "cold": Workload("a cold cache", lambda: one(next(_cold_ids)), len(COLD), "Strawberry"),
    "literals": Workload("documents that never repeat", never_repeated, 20_000, "Strawberry"),
}
