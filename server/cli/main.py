"""The flags of every command, and how a command's failure is reported."""

import argparse
import asyncio
import pkgutil
import re
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from shopql.data.cache.link import CacheUnavailable
from shopql.data.errors import ShopqlError
from shopql.data.ids import MAX_ID, MIN_ID, parse_id
from shopql.data.own_fields import KINDS
from shopql.server.cli import logs
from shopql.server.http.headers import parse_origin
from shopql.server.settings import Settings

_SETTING_FLAGS = {name: f.description for name, f in Settings.model_fields.items() if f.description}
_ALLOW_ROLLBACKS = (
    "on MySQL and MariaDB, queue for a table that is in use, which may roll back others' work"
)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    args = _parser().parse_args()
    if logs_json := getattr(args, "log_format", None) == "json":
        logs.configure("json")
    try:
        sys.exit(_run(args))
    except (ShopqlError, CacheUnavailable, OSError) as error:
        reason = str(error)
        if isinstance(error, CacheUnavailable):
            reason = f"Cannot use Redis: {error}"
        elif isinstance(error, OSError):
            reason = f"{error.filename or 'error'}: {error.strerror or error}"
        if logs_json:
            logs.logger.critical("%s", reason)
        sys.exit(1 if logs_json else f"shopql: {reason}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run(args: argparse.Namespace) -> int | None:
    """A command takes the settings and its flags. It may return an exit status other than 0."""
    flags = {name: value for name, value in vars(args).items() if name in _SETTING_FLAGS}
    settings = Settings.load(**flags)
    # Only this command's code is imported, which keeps the rest out of a server's memory.
    outcome = pkgutil.resolve_name(f"shopql.server.cli.{args.function}")(settings, args)
    return asyncio.run(outcome) if asyncio.iscoroutine(outcome) else None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="shopql", description="A GraphQL server for a shop catalogue.")
    parser.add_argument("--version", action="version", version=f"shopql {version('shopql')}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, function: str, summary: str, among: Any = commands) -> Any:
        """`function` is in this package. The result adds a flag to the command."""
        each = among.add_parser(name, help=summary, description=summary)
        each.set_defaults(function=function)
        settings = each.add_argument_group("settings (also SHOPQL_<NAME> in the environment)")
        for setting, description in _SETTING_FLAGS.items():
            flag = "--" + setting.replace("_", "-")
            settings.add_argument(flag, help=description, default=argparse.SUPPRESS)
        return each.add_argument

    add = command("serve", "serve:serve", "Serve /graphql, /healthz, /readyz and /metrics.")
    add("--host", default="127.0.0.1", help="address to listen on (127.0.0.1)")
    add("--port", type=_number(0, 65535), default=8000, help="port to listen on (8000)")
    add("--workers", type=_number(1, 1024), default=1, help="worker processes (1)")
    many = {"action": "append", "default": []}
    add("--cors-origin", type=_origin, help="a site that may call the API; repeatable", **many)
    add("--demo", action="store_true", help="serve invented shops, until real ones are imported")
    add("--root-path", type=_root_path, default="", metavar="PATH", help="where a proxy serves it")
    add("--access-log", action="store_true", help="log a line for each request")
    add("--log-format", choices=["text", "json"], default="text", help="of every line (text)")
    delay = "to go on serving after SIGTERM, while /readyz is 503 (0)"
    add("--shutdown-delay", type=_number(0, 3600), default=0, metavar="SECONDS", help=delay)

    summary = "Load shops from CSV, Excel, JSON, GeoJSON or Parquet: all, or none."
    add = command("import", "files:import_file", summary)
    add("file", type=Path, help="or - for standard input")
    add("--types", action="store_true", help="the file holds shop types")
    add("--sheet", metavar="NAME", help="of a workbook, or the path to the rows in JSON")
    add("--map", dest="mapping", metavar="FIELD=COLUMN", help="or x,y=COLUMN; repeatable", **many)
    add("--keep", metavar="COLUMN", help="add an own field for it; repeatable", **many)
    add("--keep-list", metavar="COLUMN", help="the same, as a list", **many)
    add("--keep-private", metavar="COLUMN", help="the same, for staff alone", **many)
    add("--encoding", default="utf-8", help="of the file (utf-8)")
    add("--quotes", choices=["standard", "backslash", "text"], help="how the CSV uses them")
    add("--no-footer", action="store_true", help="a row named like Total is a shop")
    add("--timezone", metavar="ZONE", help="of times that have none (the database's)")
    add("--date-order", choices=["dmy", "mdy"], help="for dates such as 01/02/2024")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , for numbers such as 1,234")
    add("--score-out-of", type=_number(1, 1000), metavar="N", help="the best possible rating")
    add("--key", type=_names, action="extend", default=[], metavar="FIELD,...", help="to match by")
    only = "touch just these shops, and give it to new ones"
    add("--only", action=_Once, metavar="FIELD=VALUE", help=only)
    add("--skip-bad", action="store_true", help="load the good rows, and list the others")
    add("--delete-missing", action="store_true", help="delete the shops that the file lacks")
    add("--overwrite", action="store_true", help="even to rename, double or delete most shops")
    add("--publish-hidden", action="store_true", help="let an export's hidden shops be public")
    add("--dry-run", action="store_true", help="show what would change, and change nothing")
    add("--allow-rollbacks", action="store_true", help=f"for --keep: {_ALLOW_ROLLBACKS}")

    summary = "Write all shops to a file, which import reads back exactly."
    add = command("export", "files:export_file", summary)
    add("file", type=Path, help="ending in .csv, .jsonl or .geojson")
    add("--types", action="store_true", help="write the shop types instead")

    summary = "Create or upgrade the tables, the change log and its triggers."
    add = command("migrate", "commands:migrate", summary)
    add("--allow-rollbacks", action="store_true", help=_ALLOW_ROLLBACKS)

    add = command("uninstall", "uninstall:uninstall", "Remove what migrate added. The shops stay.")
    add("--yes", action="store_true", help="do not ask first")
    add("--allow-rollbacks", action="store_true", help=_ALLOW_ROLLBACKS)

    summary = "Publish more columns of tb_shop as fields of the API."
    field = commands.add_parser("field", help=summary, description=summary)
    actions = field.add_subparsers(dest="action", required=True)
    summary = "Publish the column NAME, and add it to tb_shop if there is none."
    add = command("add", "fields:add", summary, actions)
    add("name", metavar="NAME")
    add("--type", choices=list(KINDS), help="as the column has it, or text for a new column")
    add("--description", help="for the API's documentation")
    add("--searchable", action=argparse.BooleanOptionalAction, help="by the `text` of findShops")
    add("--private", action="store_true", default=None, help="only staff may read it")
    add("--public", action="store_false", dest="private", default=None, help="anyone may, again")
    add("--allow-rollbacks", action="store_true", help=_ALLOW_ROLLBACKS)
    command("list", "fields:show", "Show the own fields.", actions)
    summary = "Take a field out of the API. Its column and values stay."
    add = command("remove", "fields:remove", summary, actions)
    add("name", metavar="NAME")

    command("hide", "hide:hide", "Hide some shops from all but staff. With no flag, show the rule.")
    add = commands.choices["hide"].add_mutually_exclusive_group().add_argument
    unset = "null, false, 0, empty, a zero date, or the text 0, n, no or false"
    add("--when", metavar="COLUMN", help=f"if this is set: anything but {unset}")
    add("--unless", metavar="COLUMN", help="if this is not set")
    add("--off", action="store_true", default=None, help="hide no shops")

    summary = "Compare the cache with the database. Exits with 1 if they differ."
    add = command("check", "check:check", summary)
    any_id = _number(MIN_ID, MAX_ID)
    add("ids", nargs="*", type=any_id, metavar="ID", help="show just these entries")
    add("--repair", action="store_true", help="remove entries that differ; rebuild search indexes")

    summary = "Discard the shops in Redis, and make their keys this database's."
    command("take-over", "commands:take_over", summary)

    summary = "Print the GraphQL schema, with the database's own fields."
    command("schema", "fields:print_schema", summary)
    return parser


class _Once(argparse.Action):
    """argparse would keep the last value, and so let an import delete what the first ruled out."""

    def __call__(self, _: object, args: argparse.Namespace, value: object, *__: object) -> None:
        if getattr(args, self.dest) is not None:
            raise argparse.ArgumentError(self, "may be given only once")
        setattr(args, self.dest, value)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        number = parse_id(text)
        if number is None or not low <= number <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}, but is {text!r}")
        return number

    return parse


def _root_path(text: str) -> str:
    if not re.fullmatch(r"(/(?!\.\.?(/|$))[A-Za-z0-9._~-]+)*/?", text):
        raise argparse.ArgumentTypeError(f"must be like /shops, but is {text!r}")
    return text.rstrip("/")


def _origin(text: str) -> str:
    try:
        return parse_origin(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
