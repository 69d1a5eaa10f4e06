"""Runs shopql with a schema extension, so that its hooks run around each operation and field."""

import sys
from functools import partial
from pathlib import Path

from strawberry.extensions import SchemaExtension

PROGRAM = ("env", f"PYTHONPATH={Path(__file__).parents[1]}", sys.executable, "-m", __spec__.name)


class Marker(SchemaExtension):
    def resolve(self, next_, root, info, **arguments):
        return next_(root, info, **arguments)

    def get_results(self):
        return {"executor": "Strawberry"}


if __name__ == "__main__":
    from shopql.server.cli import main, worker_process

    worker_process.ServedSchema = partial(worker_process.ServedSchema, extensions=[Marker])
    main.main()
