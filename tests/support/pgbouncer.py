import os
import shutil
import tempfile
from pathlib import Path

from support.databases import PostgresServer, Sql
from support.processes import Process, find_program, free_port

PLACES = 6
"""How many connections to a database it shares out in transaction mode."""


class PgBouncer(PostgresServer):
    """A real PgBouncer in front of `server`, with none of the settings that spare a client."""

    def __init__(self, server, mode):
        self.directory = Path(tempfile.mkdtemp(prefix="shopql-pooler-"))
        self.port = free_port()
        (self.directory / "users").write_text(f'"{self.user}" ""\n')
        (self.directory / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = users\npool_mode = {mode}\n"
            # A client then seldom gets the same session twice, so relying on one fails quickly.
            "server_round_robin = 1\n"
            + (f"default_pool_size = {PLACES}\n" if mode == "transaction" else "")
        )
        owner = {}
        if os.geteuid() == 0:  # PgBouncer refuses to run as root
            shutil.chown(self.directory, "nobody")
            owner["user"] = "nobody"
        command = [find_program("pgbouncer"), "pgbouncer.ini"]
        Process.__init__(self, command, self.directory / "log", cwd=self.directory, **owner)

    def before(self, sql):
        """The same database, reached through this pooler."""
        return Sql(sql.url.replace(f":{sql.server.port}/", f":{self.port}/"), self, sql.name)
