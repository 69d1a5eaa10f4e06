import pytest

from shopql.data.files.importing import import_file
from shopql.data.files.options import Options


@pytest.fixture
def load(database, tmp_path):
    """`await load(content, name, **options)` imports a file, and returns the summary."""

    async def load(content, name="shops.csv", on_skip=print, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return await import_file(database, path, Options(**options), on_skip)

    return load
