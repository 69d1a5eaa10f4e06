import os

import pytest

from support.shopql_server import TOKEN


@pytest.fixture
def in_empty_directory(tmp_path, monkeypatch):
    """An application made with default settings keeps its files here, and takes the test token."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SHOPQL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SHOPQL_WRITE_TOKEN", TOKEN)
