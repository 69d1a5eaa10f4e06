"""Reading a database URL as a provider prints it, into the options that our drivers know.

An option that bears on security is honoured or refused, and never dropped. No error quotes a
value, as any part of a mistyped URL may be a piece of its password.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

_DRIVERS = {
    "sqlite": "sqlite+aiosqlite",
    "postgresql": "postgresql+psycopg",
    "postgres": "postgresql+psycopg",
    "mysql": "mysql+asyncmy",
    "mariadb": "mysql+asyncmy",
}
CONNECT_SECONDS = 5

_UP_TO_THE_HOST = r"[\w+]+://(?:[^:/]*(?::[^@]*)?@)?+"  # as SQLAlchemy reads it
# libpq's list of servers, as in postgresql://user:password@one:5432,two:5432/name.
_SEVERAL_HOSTS = re.compile(rf"(?=postgres)({_UP_TO_THE_HOST})([^/?@]*,[^/?@]*)(/.*)")
_BLANK_SECURITY_OPTION = re.compile(r"[?&]((?:ssl|gss|require|channel_binding)[\w-]*)=?(?:&|$)")

_TRUTH = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}

_LIBPQ_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_LIBPQ_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir")
# These tune the prepared statements and the deadlines of other clients. shopql prepares no
# statement, and has deadlines of its own.
_NEEDLESS = ("pgbouncer", "supa", "prepared_statement_cache_size", "timeout", "command_timeout")

# From the weakest to the strictest.
_MYSQL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")
_MYSQL_FILES = ("ssl_ca", "ssl_capath", "ssl_cert", "ssl_key")
_MYSQL_NAMES = {"sslmode": "ssl_mode", "sslMode": "ssl_mode"}
# The driver takes any text for true, even "false". Each of these is off unless it is given.
_MYSQL_FLAGS = (
    "allow_public_key_retrieval",
    "autocommit",
    "binary_prefix",
    "echo",
    "enable_cleartext_plugin",
    "local_infile",
)
# A socket on this machine needs no TLS, and a file of options may say itself how to verify it.
_MYSQL_WITHOUT_DEFAULT_MODE = {"unix_socket", "read_default_file", "read_default_group"}
_ENCRYPTING = _MYSQL_MODES[2:]
# For each yes-or-no option, the modes that agree with it when it is true, and when it is false.
_MYSQL_SWITCHES = (
    ("ssl", _ENCRYPTING, ("DISABLED",)),
    ("ssl_verify_cert", _ENCRYPTING, ("DISABLED", "PREFERRED", "REQUIRED")),
    ("ssl_verify_identity", ("VERIFY_IDENTITY",), _MYSQL_MODES[:-1]),
    ("ssl_check_hostname", ("VERIFY_IDENTITY",), _MYSQL_MODES[:-1]),
)


def parse_database_url(text: str) -> URL:
    """The URL with its driver filled in, and each option under one name. Raises ValueError."""
    try:
        url = _split(text)
        url = url.set(drivername=_DRIVERS[url.get_backend_name()])
    except (ArgumentError, KeyError, ValueError):
        raise ValueError("must be a sqlite:///, postgresql:// or mysql:// URL") from None
    if "@" in (url.host or ""):
        raise ValueError("must have any @ in its password written as %40")
    dialect = url.get_backend_name()
    if dialect == "sqlite":
        if url.host or url.query:
            raise ValueError("must be sqlite:///FILE, with three slashes and no options")
        url = url.set(database=url.database and str(Path(url.database).expanduser()))
    if not url.database or url.database == ":memory:":
        raise ValueError("must name a database, or for SQLite a file")
    if dialect == "sqlite":
        return url
    # SQLAlchemy drops an option with no value, such as an unset variable leaves in a script.
    if blank := _BLANK_SECURITY_OPTION.search(re.sub(_UP_TO_THE_HOST, "", text, count=1)):
        raise ValueError(f"gives no value for its option {blank[1]}")
    options = (_postgresql_options if dialect == "postgresql" else _mysql_options)(url.query)
    seconds = options.setdefault("connect_timeout", str(CONNECT_SECONDS))
    if not (seconds.isascii() and seconds.isdigit()):
        raise ValueError("must give connect_timeout in whole seconds")
    return url.set(query=options)


def seconds_to_connect(url: URL) -> int:
    """How long connecting may take, as each of the URL's hosts has connect_timeout to itself."""
    hosts = ",".join(url.normalized_query.get("host", ())).split(",")
    return len(hosts) * int(str(url.query["connect_timeout"]))


def _split(text: str) -> URL:
    """SQLAlchemy takes several hosts only as options, so that is where they are moved."""
    if not (found := _SEVERAL_HOSTS.fullmatch(text)):
        return make_url(text)
    start, listed, end = found.groups()
    servers = [make_url(f"postgresql://{each}") for each in listed.split(",")]
    hosts = ",".join(each.host or "" for each in servers)
    ports = ",".join(str(each.port or "") for each in servers)
    return make_url(start + end).update_query_dict({"host": hosts, "port": ports}, append=True)


def _postgresql_options(query: Mapping[str, Any]) -> dict[str, Any]:
    """The options under the names of libpq, which is PostgreSQL's own client library."""
    query = {name: value for name, value in query.items() if name not in _NEEDLESS}
    if str(query.get("ssl")).lower() in _TRUTH:
        query["ssl"] = "require" if _pop_truth(query, "ssl") else "disable"
    options = _renamed(query, {"ssl": "sslmode"})
    options.setdefault("application_name", "shopql")

    # libpq passes over a file that is missing, and in its weaker modes goes on without TLS when a
    # certificate is bad. Either way it would connect without the check that the URL asks for.
    uses_system_roots = options.get("sslrootcert") == "system"
    files = [name for name in _LIBPQ_FILES if name in options]
    _require_files(options, [n for n in files if not (n == "sslrootcert" and uses_system_roots)])
    mode = options.get("sslmode") or os.environ.get("PGSSLMODE")
    if mode is None and files:
        mode = "verify-full" if "sslrootcert" in options else "require"
    if mode is None:
        return options
    options["sslmode"] = mode = mode.replace("_", "-")
    if mode not in _LIBPQ_MODES:
        raise ValueError(f"must have one of these as its sslmode: {', '.join(_LIBPQ_MODES)}")
    if files and mode in ("disable", "allow", "prefer"):
        raise ValueError(f"has {files[0]}, which needs sslmode=require or stricter")
    if uses_system_roots and mode != "verify-full":
        raise ValueError("has sslrootcert=system, which needs sslmode=verify-full")
    if {"sslcrl", "sslcrldir"} & options.keys() and "sslrootcert" not in options:
        raise ValueError("has a list of revoked certificates, which needs sslrootcert")
    return options


def _mysql_options(query: Mapping[str, Any]) -> dict[str, Any]:
    """The options under the driver's names, with all switches for TLS summed up in ssl_mode."""
    names = {name: name.replace("-", "_") for name in query}
    options = _renamed(query, names | _MYSQL_NAMES)
    _require_files(options, [name for name in _MYSQL_FILES if name in options])
    if "ssl_key" in options and "ssl_cert" not in options:
        raise ValueError("has ssl_key, which needs ssl_cert")
    for name in _MYSQL_FLAGS:
        if name in options and _pop_truth(options, name):
            options[name] = "true"

    # Each option allows some of the modes, and the strictest that they all allow is taken.
    allowed = set(_MYSQL_MODES)
    if mode := options.pop("ssl_mode", "").upper().replace("-", "_"):
        if mode not in allowed:
            raise ValueError(f"must have one of these as its ssl-mode: {', '.join(_MYSQL_MODES)}")
        allowed = {mode}
    verifies = "ssl_ca" in options or "ssl_capath" in options
    for name, if_true, if_false in _MYSQL_SWITCHES:
        if name in options:
            is_on = _pop_truth(options, name)
            allowed &= set(if_true if is_on else if_false)
            verifies |= is_on and name == "ssl_verify_cert"
    if options.keys() & {*_MYSQL_FILES, "ssl_cipher"}:
        allowed &= set(_ENCRYPTING)
    if not allowed:
        raise ValueError("has TLS options that contradict each other")
    if allowed != set(_MYSQL_MODES):
        mode = max(allowed, key=_MYSQL_MODES.index)
        options["ssl_mode"] = "VERIFY_CA" if verifies and mode == "REQUIRED" else mode
    elif not options.keys() & _MYSQL_WITHOUT_DEFAULT_MODE:
        # As in MySQL's own clients. Its default login needs TLS the first time after each restart.
        options["ssl_mode"] = "PREFERRED"
    return options


def _renamed(query: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for given, value in query.items():
        name = names.get(given, given)
        is_repeated = isinstance(value, tuple) and name != "host"  # which lists several servers
        if is_repeated or options.setdefault(name, value) != value:
            raise ValueError(f"gives the option {name} more than once")
    return options


def _pop_truth(options: dict[str, Any], name: str) -> bool:
    """Takes a yes-or-no option out, and returns whether it is true."""
    value = options.pop(name).lower()
    if value not in _TRUTH:
        raise ValueError(f"must have true or false as its option {name}")
    return _TRUTH[value]


def _require_files(options: Mapping[str, Any], names: list[str]) -> None:
    for name in names:
        if not os.access(options[name], os.R_OK):
            raise ValueError(f"must name a file that can be read as its option {name}")
