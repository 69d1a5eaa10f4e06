"""Connections to MySQL and MariaDB, made with asyncmy, in each of MySQL's modes of TLS."""

import asyncio
import ssl
from contextlib import suppress
from functools import cache
from typing import Any

import asyncmy
from asyncmy.constants import CLIENT
from asyncmy.errors import OperationalError

from shopql.data.errors import ShopqlError
from shopql.data.sql.connections.failures import MYSQL_TLS_FAILED


async def connect(*, ssl_mode: str | None = None, **options: Any) -> Any:
    """`options` are those of the URL. SQLAlchemy has gathered its ssl_ca and the like in `ssl`."""
    if ssl_mode in (None, "DISABLED"):
        return await _connect(options)
    if ssl_mode == "PREFERRED":
        with suppress(_TlsFailed):
            return await _connect({**options, "ssl": _unverified_tls()}, _TlsIfOffered)
        return await _connect(options)
    return await _connect({**options, "ssl": options.get("ssl", {}) | tls_checks(ssl_mode)})


def tls_checks(ssl_mode: str) -> dict[str, bool]:
    """What asyncmy or PyMySQL must check of the certificate, in a mode that requires TLS."""
    return {"verify_mode": ssl_mode != "REQUIRED", "check_hostname": ssl_mode == "VERIFY_IDENTITY"}


@cache
def _unverified_tls() -> ssl.SSLContext:
    """The driver would load all of the system's certificates for each connection, and use none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


class _TlsIfOffered(asyncmy.Connection):
    """The driver asks for TLS even if the server's greeting offers none.

    The server logs that as an aborted connection, and blocks a host after a hundred in a row.
    """

    server_capabilities: int
    _client_flag: int

    async def _get_server_information(self) -> None:
        await super()._get_server_information()  # type: ignore[misc]
        if not self.server_capabilities & CLIENT.SSL:
            self._ssl_context = None
            self._client_flag &= ~CLIENT.SSL


class _TlsFailed(OperationalError):
    pass


async def _connect(options: dict[str, Any], connection_class: Any = asyncmy.Connection) -> Any:
    try:
        connection = connection_class(**options)
        # The driver's own timeout ends once the port has answered, and leaves out the login.
        async with asyncio.timeout(options["connect_timeout"]):
            await connection.connect()
    except TypeError as error:
        name = str(error).rpartition("keyword argument ")[2].strip("'")
        raise ShopqlError(f"The database URL has an unknown option: {name}") from None
    except (ssl.SSLError, ValueError) as error:
        raise ShopqlError(f"The database URL has an option with a bad value: {error}") from None
    except OperationalError as error:
        # The driver reports these like a server that is down, but waiting will not cure them.
        if "ssl" not in options or not isinstance(error.__cause__, ssl.SSLError | ConnectionError):
            raise
        capabilities = getattr(connection, "server_capabilities", None)
        if capabilities and not capabilities & CLIENT.SSL:
            raise _TlsFailed(MYSQL_TLS_FAILED, "the server does not offer TLS") from None
        if isinstance(error.__cause__, ssl.SSLEOFError | ConnectionError):
            raise
        raise _TlsFailed(MYSQL_TLS_FAILED, f"TLS failed: {error.__cause__}") from None
    return connection
