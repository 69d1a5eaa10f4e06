import asyncio
import contextlib
import getpass
import itertools
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import threading
from pathlib import Path

import asyncmy
import asyncpg

from support.processes import Process, find_program, free_port

# The drivers are asynchronous and most tests are not, so they run on a loop of their own.
_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, daemon=True).start()
_numbers = itertools.count()


def _wait(awaitable):
    async def run():
        return await awaitable

    return asyncio.run_coroutine_threadsafe(run(), _loop).result(300)


class Sql:
    """One database, as another service or a SQL prompt reaches it."""

    def __init__(self, url, server=None, name=None):
        self.url = url
        self.dialect = url.partition(":")[0]
        self.engine = server.engine if server else "sqlite"
        self.server = server
        self.name = name

    def __call__(self, *statements):
        """Runs and commits each statement, and returns the rows of the last."""
        with self.session() as run:
            return [run(statement) for statement in statements][-1]

    def add_shops(self, ids, name="old"):
        ids = list(ids)
        for start in range(0, len(ids), 5000):
            rows = ", ".join(f"({i}, '{name}')" for i in ids[start : start + 5000])
            self(f"INSERT INTO tb_shop (id, name) VALUES {rows}")

    def load(self, name):
        """Runs a file in tests/support, whose statements each end a line with a semicolon."""
        lines = (Path(__file__).parent / name).read_text().splitlines(keepends=True)
        self(*"".join(line for line in lines if not line.startswith("--")).split(";\n")[:-1])

    def back_up(self):
        return self.server.back_up(self.name) if self.server else self._sqlite_file.read_bytes()

    def restore(self, backup):
        """The database must be empty."""
        if self.server:
            self(*backup)
        else:
            self._sqlite_file.parent.mkdir(exist_ok=True)
            with self._sqlite_file.open("xb") as file:
                file.write(backup)

    def url_as(self, user):
        return self.url.replace(f"{self.server.user}@", f"{user}@")

    def session(self):
        """A connection that stays open, for BEGIN and COMMIT."""
        return self.server.session(self.name) if self.server else self._sqlite_session()

    @property
    def _sqlite_file(self):
        return Path(self.url.removeprefix("sqlite:///"))

    @contextlib.contextmanager
    def _sqlite_session(self):
        path = self._sqlite_file
        with contextlib.closing(sqlite3.connect(path, timeout=30, isolation_level=None)) as db:
            yield lambda statement: db.execute(statement).fetchall()


def sqlite_database(directory):
    return Sql(f"sqlite:///{directory}/shops.db")


class DatabaseServer(Process):
    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="shopql-db-"))
        self.port = free_port()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)

    def is_ready(self):
        try:
            with self.session(self.system_database) as run:
                return run("SELECT 1")
        except (OSError, asyncpg.PostgresError, asyncmy.errors.Error):
            return False

    def new_database(self):
        name = f"shops{next(_numbers)}"
        with self.session(self.system_database) as run:
            run(f"CREATE DATABASE {name}")
        return Sql(f"{self.scheme}://{self.user}@127.0.0.1:{self.port}/{name}", self, name)


class PostgresServer(DatabaseServer):
    scheme, user, system_database, program = "postgresql", "postgres", "postgres", "initdb"
    engine = "postgresql"
    stop_signal = signal.SIGINT

    def __init__(self):
        super().__init__()
        owner = {"cwd": self.directory}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.directory, "nobody")
            owner["user"] = "nobody"
        programs = Path(find_program("initdb")).resolve().parent
        data = self.directory / "data"
        create = [programs / "initdb", data, "-U", "postgres", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*create, "--no-locale", "-N"], check=True, capture_output=True, **owner)
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        command += ["-c", "timezone=America/Denver", "-c", "fsync=off", "-c", "wal_level=logical"]
        Process.__init__(self, command, self.directory / "log", **owner)

    @contextlib.contextmanager
    def session(self, name):
        address = {"host": "127.0.0.1", "port": self.port}
        # Without a cache it names no statement, which would stay behind in a pooler's session.
        db = _wait(
            asyncpg.connect(**address, user=self.user, database=name, statement_cache_size=0)
        )
        try:
            yield lambda statement: [tuple(row) for row in _wait(db.fetch(statement))]
        finally:
            _wait(db.close())

    def back_up(self, name):
        command = [Path(self.command[0]).with_name("pg_dump"), "--inserts", name]
        command += ["-h", "127.0.0.1", "-p", str(self.port), "-U", self.user]
        lines = subprocess.check_output(command, text=True).splitlines()
        # The block makes one statement of it all. It can take no query, and no command of psql's.
        script = "\n".join(
            re.sub(r"^SELECT pg_catalog\.", "PERFORM pg_catalog.", line)
            for line in lines
            if not line.startswith("\\")
        )
        return [f"DO $backup$ BEGIN {script}\nEND $backup$"]


class MySqlServer(DatabaseServer):
    engine, scheme, user, system_database, program = "mysql", "mysql", "root", "mysql", "mysqld"
    # Its binary log is on, so without the last option only an account with SUPER makes triggers.
    own_options = ("--mysqlx=OFF", "--secure-file-priv=NULL", "--log-bin-trust-function-creators")

    def __init__(self):
        super().__init__()
        common = ["--no-defaults", f"--datadir={self.directory}/data", *self.own_options]
        # A server that starts deletes all temporary tables in its folder, even another server's.
        common += [f"--user={getpass.getuser()}", f"--tmpdir={self.directory}"]
        subprocess.run(self.command_to_create(common), check=True, capture_output=True)
        command = [find_program(self.program), *common, f"--socket={self.directory}/socket"]
        command += ["--bind-address=127.0.0.1", f"--port={self.port}", "--default-time-zone=-07:00"]
        Process.__init__(self, command, self.directory / "log")

    def command_to_create(self, options):
        return [find_program(self.program), *options, "--initialize-insecure"]

    @contextlib.contextmanager
    def session(self, name):
        address = {"host": "127.0.0.1", "port": self.port}
        db = _wait(asyncmy.connect(**address, user=self.user, database=name, autocommit=True))

        async def fetch(statement):
            async with db.cursor() as cursor:
                await cursor.execute(statement)
                return list(await cursor.fetchall())

        try:
            yield lambda statement: _wait(fetch(statement))
        finally:
            _wait(db.ensure_closed())

    def back_up(self, name):
        """MySQL's server comes without mysqldump. This does for rows of numbers and plain words."""
        statements = []
        with self.session(name) as run:
            for (table,) in run("SHOW TABLES"):
                statements.append(run(f"SHOW CREATE TABLE {table}")[0][1])
                for row in run(f"SELECT * FROM {table}"):
                    values = ", ".join("NULL" if each is None else repr(each) for each in row)
                    statements.append(f"INSERT INTO {table} VALUES ({values})")
            for trigger, *_ in run("SHOW TRIGGERS"):
                [(_, mode, create, *_)] = run(f"SHOW CREATE TRIGGER {trigger}")
                statements += [f"SET sql_mode = '{mode}'", create]
        return statements


class MariaDbServer(MySqlServer):
    engine, program = "mariadb", "mariadbd"
    own_options = ()

    def command_to_create(self, options):
        no_password = "--auth-root-authentication-method=normal"
        return [find_program("mariadb-install-db"), *options, "--skip-test-db", no_password]


SERVERS = {server.engine: server for server in (PostgresServer, MySqlServer, MariaDbServer)}
DIALECT_OF = {"sqlite": "sqlite"} | {engine: server.scheme for engine, server in SERVERS.items()}
"""The four engines, and the dialect of SQL that each speaks."""
