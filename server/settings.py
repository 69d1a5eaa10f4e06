"""Settings, from flags and from SHOPQL_ variables in the environment."""

import difflib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL

from shopql.data.cache.redis_url import parse_redis_url
from shopql.data.cache.shop_cache import CacheSettings, Service
from shopql.data.errors import ShopqlError
from shopql.data.sql.connections.urls import parse_database_url
from shopql.data.util.logs import logger
from shopql.data.util.zones import parse_zone
from shopql.server import private_redis

Seconds = Annotated[int, Field(ge=1, le=365 * 86_400)]

# Each of these may be in a file instead, which SHOPQL_<NAME>_FILE names.
_SECRETS = ("write_token", "database_url", "redis_url")
MAX_SECRET_BYTES = 2**16


def _checked_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SHOPQL_",
        env_ignore_empty=True,
        frozen=True,
        hide_input_in_errors=True,  # a URL may hold a password
    )

    data_dir: Path = Field(Path(".shopql"), description="where shopql keeps its files (.shopql)")
    database_url: Annotated[str, _checked_by(parse_database_url)] | None = Field(
        None, repr=False, description="sqlite:///, postgresql:// or mysql:// (a file in DATA_DIR)"
    )
    redis_url: Annotated[str, _checked_by(parse_redis_url)] | None = Field(
        None, repr=False, description="redis[s][+cluster|+sentinel]:// or unix:// (private)"
    )
    key_prefix: str = Field(CacheSettings.prefix, description="of shops' keys (cache:shop:)")
    shop_ttl: Seconds = Field(CacheSettings.shop_ttl, description="seconds a shop is cached (1800)")
    absent_ttl: Seconds = Field(
        CacheSettings.absent_ttl, description='seconds "no such shop" is cached (120)'
    )
    memory_mb: Annotated[int, Field(ge=0, le=10**6)] = Field(
        CacheSettings.memory_bytes // 10**6, description="each worker's room for hot shops (128)"
    )
    keep_alive: Seconds = Field(75, description="seconds an idle connection stays open (75)")
    max_age: Annotated[int, Field(ge=0, le=365 * 86_400)] = Field(
        0, description="seconds a CDN or browser may keep the reply to a GET (0)"
    )
    service: Service | None = Field(
        None, description="how another service caches shops in these keys: none, plain or envelope"
    )
    service_timezone: Annotated[str, _checked_by(parse_zone)] | None = Field(
        None, description="of that service's JVM"
    )
    write_token: SecretStr | None = None

    @classmethod
    def load(cls, **flags: Any) -> Self:
        """Raises ShopqlError, which names the setting but never quotes it."""
        try:
            return cls(**flags)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            name = str(error["loc"][0] if error["loc"] else "key_prefix")  # see _check_key_prefix
            reason = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
            label = f"--{name.replace('_', '-')}" if name in flags else f"SHOPQL_{name.upper()}"
            if name not in flags and name in _SECRETS and os.environ.get(f"{label}_FILE"):
                label = f"What {label}_FILE holds"
            raise ShopqlError(f"{label} {reason}") from None

    @property
    def database(self) -> str:
        return self.database_url or sqlite_url(self.data_dir / "shops.db")

    @property
    def redis(self) -> str:
        return self.redis_url or private_redis.url_of(self.private_redis_link)

    @property
    def token_bytes(self) -> bytes:
        """Empty if there is none."""
        # A token that was copied from a file may end in a line break, which no header can carry.
        return self.write_token.get_secret_value().strip().encode() if self.write_token else b""

    @property
    def private_redis_link(self) -> Path:
        """Named after the database, so that the demo's Redis is never taken for the real one."""
        digest = hashlib.sha256(self.database.encode()).hexdigest()[:8]
        return self.data_dir.resolve() / f"redis-{digest}.sock"

    @property
    def cache(self) -> CacheSettings:
        return CacheSettings(
            prefix=self.key_prefix,
            shop_ttl=self.shop_ttl,
            absent_ttl=self.absent_ttl,
            service=self.service,
            service_zone=parse_zone(self.service_timezone) if self.service_timezone else None,
            memory_bytes=self.memory_mb * 10**6,
            is_private=self.redis_url is None,
        )

    @model_validator(mode="after")
    def _warn_of_unknown_variables(self) -> Self:
        """A misspelt name would otherwise leave its setting at the default without a word."""
        names = [*type(self).model_fields, *(f"{name}_file" for name in _SECRETS)]
        known = [name.upper() for name in names]
        for variable in sorted(os.environ):
            name = variable.upper().removeprefix("SHOPQL_")
            if variable.upper().startswith("SHOPQL_") and name not in known:
                close = difflib.get_close_matches(name, known, n=1)
                advice = f" Did you mean SHOPQL_{close[0]}?" if close else ""
                logger.warning("%r is not a setting, and is ignored.%s", variable, advice)
        return self

    @model_validator(mode="before")
    @classmethod
    def _add_secrets_from_files(cls, values: dict[str, Any]) -> dict[str, Any]:
        for name in _SECRETS:
            variable = f"SHOPQL_{name.upper()}"
            if path := os.environ.get(f"{variable}_FILE"):
                if os.environ.get(variable):
                    raise ShopqlError(f"Set {variable} or {variable}_FILE, but not both.")
                if name not in values:  # a flag comes first
                    values[name] = _read_secret(path, f"{variable}_FILE")
        return values

    @model_validator(mode="after")
    def _check_key_prefix(self) -> Self:
        if any(own.startswith(self.key_prefix) for own in ("lease:{", "relay:{")):
            raise ValueError("must not cover shopql's own keys, which begin lease:{ and relay:{")
        clustered = self.redis_url and parse_redis_url(self.redis_url).is_cluster
        if clustered and set(self.key_prefix) & set("{}"):
            raise ValueError("must have no braces on Redis Cluster")
        return self


def _read_secret(path: str, variable: str) -> str:
    """No error quotes the path, in case the secret itself was put in its place."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_SECRET_BYTES + 1)
        text = content.decode("utf-8-sig").strip()
    except OSError as error:
        raise ShopqlError(f"Cannot read the file of {variable}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ShopqlError(f"The file of {variable} must be text in UTF-8.") from None
    # An empty file is refused, or shopql would quietly serve its default database instead.
    if len(text.splitlines()) != 1 or len(content) > MAX_SECRET_BYTES:
        raise ShopqlError(f"The file of {variable} must hold one line, of at most 64 KiB.")
    return text


def sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path.resolve())).render_as_string()
