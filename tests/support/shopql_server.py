import os
import subprocess
import tempfile

import httpx

from support import forking
from support.forking import SHOPQL
from support.processes import Process, free_port

TOKEN = "test-write-token"


def environment(**settings):
    """This process's environment, with just these SHOPQL_ settings."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("SHOPQL_")}
    given = {key: value for key, value in settings.items() if value is not None}
    return inherited | {f"SHOPQL_{key.upper()}": str(value) for key, value in given.items()}


def run_shopql(directory, *arguments, seconds=60, **settings):
    command, env = [SHOPQL, *map(str, arguments)], environment(**settings)
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = forking.start(command, stdout=stdout, stderr=stderr, cwd=directory, env=env)
        try:
            process.wait(seconds)
        finally:
            process.kill()
            process.wait()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(
            command, process.returncode, stdout.read(), stderr.read()
        )


def codes(reply):
    return [error["extensions"]["code"] for error in reply.get("errors", ())]


class ShopqlServer(Process):
    """`shopql serve` with `flags`, and `settings` in its environment."""

    def __init__(self, directory, *flags, program=(SHOPQL,), **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        # There is no TLS here, and loading the certificates to verify it by takes a while.
        self.http = httpx.Client(base_url=self.url, timeout=30, trust_env=False, verify=False)
        super().__init__(
            [*program, "serve", "--port", self.port, *flags],
            directory / f"shopql-{self.port}.log",
            cwd=directory,
            env=environment(**{"write_token": TOKEN} | settings),
        )

    def __exit__(self, *_):
        self.http.close()
        self.stop()

    def is_ready(self):
        try:
            return self.http.get("/healthz")
        except httpx.TransportError:
            return False

    def ask(self, query, **variables):
        """The whole reply to one operation, sent with the write token."""
        body = {"query": query, "variables": variables}
        headers = {"authorization": f"Bearer {TOKEN}"}
        return self.http.post("/graphql", json=body, headers=headers).json()

    def data(self, query, **variables):
        reply = self.ask(query, **variables)
        assert "errors" not in reply, reply
        return reply["data"]

    def name_of(self, shop_id):
        shop = self.data("query($id: ID!) { shop(id: $id) { name } }", id=str(shop_id))["shop"]
        return shop and shop["name"]

    def names_of(self, ids):
        query = "query($ids: [ID!]!) { shops(ids: $ids) { name } }"
        return [
            shop and shop["name"] for shop in self.data(query, ids=list(map(str, ids)))["shops"]
        ]

    def rename(self, shop_id, name):
        query = (
            "mutation($id: ID!, $name: String) { updateShop(id: $id, patch: {name: $name}) { id } }"
        )
        assert self.data(query, id=str(shop_id), name=name)["updateShop"]

    def create(self, shop_id, name):
        query = "mutation($shop: ShopInput!) { createShop(input: $shop) { id } }"
        self.data(query, shop={"id": str(shop_id), "name": name})

    def delete(self, shop_id):
        assert self.data("mutation($id: ID!) { deleteShop(id: $id) }", id=str(shop_id))[
            "deleteShop"
        ]

    def health(self):
        return self.http.get("/healthz").json()

    def metric(self, sample):
        """The value of a sample, named as /metrics prints it."""
        samples = (line.rpartition(" ") for line in self.http.get("/metrics").text.splitlines())
        return next(float(value) for name, _, value in samples if name == sample)

    def sql_reads(self):
        return self.metric('shopql_sql_queries_total{lane="reads"}')
