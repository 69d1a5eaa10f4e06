"""How long the most expensive requests that we know of take, and hold up a cached read."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import harness
from graphql import get_introspection_query

from support.databases import sqlite_database
from support.redis_server import RedisServer

IDS = [str(i) for i in range(1, 1001)]


def each(count, template):
    return " ".join(template.replace("#", str(n)).replace("@", str(n + 1)) for n in range(count))


def operation(query, **variables):
    return {"query": query, "variables": variables}


def of_1000_shops(selection):
    return operation(f"query($i: [ID!]!) {{ shops(ids: $i) {{ {selection} }} }}", i=IDS)


def with_fragment(count, use, fragment):
    uses = each(count, f"s#: shop(id: @) {{ {use} }}")
    return operation(f"{{ {uses} }} fragment F on Shop {{ {fragment} }}")


REQUESTS = {
    "1,000 shops × 500 aliases": of_1000_shops(each(500, "a#: name")),
    "1,000 shops × 500 aliases of a time": of_1000_shops(each(500, "a#: createTime")),
    "1,000 shops × 250 aliases of type": of_1000_shops(each(250, "a#: type { name }")),
    "1,000 shops × 6,000 aliases": of_1000_shops(each(6000, "a#: id")),
    "1,000 uses of a 500-field fragment": with_fragment(1000, "...F", each(500, "a#: id")),
    "the same, each with one more field": with_fragment(1000, "...F id", each(499, "a#: id")),
    "10,000 shops, cold": [
        of_1000_shops("id name") | {"variables": {"i": list(range(n, n + 1000))}}
        for n in range(2000, 12_000, 1000)
    ],
    "100 different documents of 200 tokens": [
        operation(f"{{ shop(id: {n}) {{ {each(63, 'a#: id')} }} }}") for n in range(100)
    ],
    "100 different documents of 3,000 tokens": [
        operation(f"{{ shop(id: {n}) {{ {each(1000, 'a#: id')} }} }}") for n in range(100)
    ],
    "one field 19,000 times": operation(f"{{ shop(id: 1) {{ {'id ' * 19_000} }} }}"),
    "one field with subfields 2,000 times": operation(f"{{ {'shop(id: 1) { id } ' * 2000} }}"),
    "400 fields that must be compared in pairs": operation(
        f"{{ x: __typename shop(id: 1) {{ x: id }} {'shop(id: 1) { id } ' * 400} }}"
    ),
    "800 operations × 1,000 variable uses": operation(
        each(800, "query Q#($v: ID!) { ...F }")
        + f" fragment F on Query {{ shops(ids: [{'$v ' * 1000}]) {{ id }} }}"
    ),
    "a chain of 2,000 fragments": operation(
        "{ shop(id: 1) { ...F0 } } "
        + each(2000, "fragment F# on Shop { ...F@ }")
        + " fragment F2000 on Shop { id }"
    ),
    "135 fragments that all spread each other": operation(
        "{ shop(id: 1) { ...F0 } } "
        + " ".join(
            f"fragment F{n} on Shop {{ id {' '.join(f'...F{m}' for m in range(n + 1, 135))} }}"
            for n in range(135)
        )
    ),
    "introspection × 1,000 aliases": operation(
        f"{{ {each(1000, 'a#: __schema { types { ...FullType } }')} }}"
        + get_introspection_query().partition("fragment FullType")[1]
        + get_introspection_query().partition("fragment FullType")[2]
    ),
    "a 900 kB id × 1,500 aliases": operation(
        f"query($i: ID!) {{ {each(1500, 'a#: shop(id: $i) { id }')} }}", i="0" * 900_000
    ),
    "400,000 ids": of_1000_shops("id") | {"variables": {"i": [1] * 400_000}},
    "400,000 ids, the last invalid": of_1000_shops("id")
    | {"variables": {"i": [1] * 400_000 + [{}]}},
    "29,000 blank lines, 100 errors": operation("\n" * 29_000 + f"{{ {each(100, 'x#')} }}"),
    "a 900 kB unknown field": operation(f"{{ {'x' * 900_000} }}"),
}


def outcome(reply):
    errors = (reply[0] if isinstance(reply, list) else reply).get("errors")
    return errors[0]["message"][:60].replace("|", " ") if errors else "answered"


def timed(function, *arguments, **options):
    begun = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - begun, result


def measure(server, body):
    content = json.dumps(body, separators=(",", ":"))
    headers = {"content-type": "application/json", "accept-encoding": "identity"}
    with ThreadPoolExecutor() as threads:
        request = threads.submit(
            timed, server.http.post, "/graphql", content=content, headers=headers
        )
        waits = [timed(server.name_of, 1)[0]]
        while not request.done():
            time.sleep(0.005)
            waits.append(timed(server.name_of, 1)[0])
    seconds, response = request.result()
    return [f"{seconds:.2f}", f"{max(waits) * 1000:.0f}", outcome(response.json())]


def main():
    harness.use_load_core()
    with harness.scratch() as directory, RedisServer(directory / "redis") as redis:
        database = sqlite_database(directory).url
        harness.load_shops(directory, database, range(1, 12_001))
        with harness.pinned_shopql(directory, database, redis.url) as server:
            assert server.name_of(1)
            rows = [[title, *measure(server, body)] for title, body in REQUESTS.items()]
            assert "unavailable" not in server.log, server.log
        harness.print_table(["request", "seconds", "slowest cached read, ms", "outcome"], rows)


if __name__ == "__main__":
    main()
