import shutil

import pytest

from shopql.data.files.importing import import_file
from shopql.data.files.options import Options
from support.databases import sqlite_database


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory, migrate):
    directory = tmp_path_factory.mktemp("migrated")
    migrate(sqlite_database(directory))
    return directory / "shops.db"


@pytest.fixture
def sql(empty_sql, migrate, migrated_file, tmp_path):
    """As everywhere, but quicker on SQLite, as there are hundreds of small cases here."""
    if empty_sql.dialect == "sqlite":
        shutil.copy(migrated_file, tmp_path)
    else:
        migrate(empty_sql)
    return empty_sql


@pytest.fixture
def load(database, tmp_path):
    """`await load(content, name, **options)` imports a file, and returns the summary."""

    async def load(content, name="shops.csv", on_skip=print, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return await import_file(database, path, Options(**options), on_skip)

    return load
