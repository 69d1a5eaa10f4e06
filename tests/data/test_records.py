"""Follows "Adding a column" in docs/architecture.md, in a copy of the source."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from support.shopql_server import environment

FIELDS = """\
    owner_id: int | None = Field(default=None, sa_type=Id, description="Its owner.")
    tags: str | None = Field(default=None, sa_type=TextList, description="Its tags.")
    open_since: datetime | None = Field(default=None, sa_type=Time, description="When it opened.")
"""
REVISION = """
"Three more columns."
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", "{head}"

def upgrade():
    for name, type_ in dict(owner_id=sa.BigInteger, tags=sa.Text, open_since=sa.DateTime).items():
        op.add_column("tb_shop", sa.Column(name, type_))
"""
PROGRAM = """
import json, sqlite3, sys
from starlette.testclient import TestClient
from shopql.server import Settings, create_app

app = create_app(Settings(write_token="secret"))
with TestClient(app, headers={"authorization": "Bearer secret"}) as client:
    with sqlite3.connect(".shopql/shops.db") as database:
        database.execute("INSERT INTO tb_shop (id, name, open_since) VALUES (1, 'a', '2020-01-02')")
    print(client.post("/graphql", json=[{"query": each} for each in sys.argv[1:]]).text)
"""


def test_a_column_of_any_kind_needs_only_a_field_and_a_revision(tmp_path):
    source = tmp_path / "shopql"
    for folder in ("server", "schema", "resolvers", "data"):
        shutil.copytree(Path(__file__).parents[2] / folder, source / folder)
    models, next_field = source / "data/models.py", "    create_time: datetime"
    models.write_text(models.read_text().replace(next_field, FIELDS + next_field, 1))
    versions = source / "data/sql/migrations/versions"
    head = max(versions.glob("0*.py")).name[:4]
    (versions / "9999_more.py").write_text(REVISION.format(head=head))

    update = "mutation { updateShop(id: 1, patch: {%s}) { id } }"
    queries = [
        update % 'ownerId: "7", tags: ["tea", "cake"]',
        update % r'tags: ["a\u0000b"]',
        "{ shop(id: 1) { ownerId tags openSince } }",
    ]
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM, *queries],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    _, refused, read = json.loads(result.stdout)
    assert refused["errors"][0]["extensions"]["field"] == "tags"
    shop = {"ownerId": "7", "tags": ["tea", "cake"], "openSince": "2020-01-02T00:00:00+00:00"}
    assert read == {"data": {"shop": shop}}
