import pytest

from shopql.data.errors import ShopqlError
from shopql.server.settings import Settings


@pytest.fixture
def secret(tmp_path, monkeypatch):
    def put(name, content):
        (tmp_path / name).write_bytes(content)
        monkeypatch.delenv(f"SHOPQL_{name}", raising=False)
        monkeypatch.setenv(f"SHOPQL_{name}_FILE", str(tmp_path / name))

    return put


def test_secrets_come_from_files_unless_a_flag_is_given(secret):
    secret("WRITE_TOKEN", b"hush\n")
    secret("DATABASE_URL", b"sqlite:///own.db\r\n")
    secret("REDIS_URL", b"redis://:hush@cache")
    for settings in (Settings.load(), Settings()):
        assert settings.token_bytes == b"hush"
        assert (settings.database, settings.redis) == ("sqlite:///own.db", "redis://:hush@cache")
        assert "hush" not in repr(settings)
    assert Settings.load(redis_url="redis://other").redis == "redis://other"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n", "one line"),
        (b"hush\nhush", "one line"),
        (b"hush" * 20_000, "64 KiB"),
        (b"hush\xff", "UTF-8"),
        (b"http://hush", "must be a redis://"),
    ],
    ids=["empty", "two lines", "long", "binary", "no URL"],
)
def test_a_bad_file_is_explained_and_not_quoted(secret, content, cause):
    secret("REDIS_URL", content)
    with pytest.raises(ShopqlError, match=f"SHOPQL_REDIS_URL_FILE.*{cause}") as refusal:
        Settings.load()
    assert "hush" not in str(refusal.value)


def test_a_missing_file_and_both_forms_are_refused(monkeypatch):
    monkeypatch.setenv("SHOPQL_WRITE_TOKEN_FILE", "hush")
    with pytest.raises(ShopqlError, match="file of SHOPQL_WRITE_TOKEN_FILE: No such file"):
        Settings.load()
    monkeypatch.setenv("SHOPQL_WRITE_TOKEN", "hush")
    with pytest.raises(ShopqlError, match="not both"):
        Settings.load()
