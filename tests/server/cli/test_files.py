import signal
import subprocess

import pytest

from support.java_service import create_zoneless_table
from support.processes import eventually
from support.shopql_server import SHOPQL, environment


def shopql(directory, *arguments, given=""):
    command = [SHOPQL, *arguments]
    options = {"cwd": directory, "env": environment(), "capture_output": True, "text": True}
    return subprocess.run(command, input=given, **options)


def test_the_summary_shows_what_is_stored_and_sends_the_terminal_no_command(tmp_path):
    first = "name,type,stars,x,y,note\nTea\x1b[2J,Caf\x9be,4.5,0,0,\nOtter,,3,1.5,2,\nGone,,,,,"
    dry = shopql(tmp_path, "import", "-", "--dry-run", given=first)
    assert list(tmp_path.rglob("*.db*")) == []
    assert "nothing to export" in shopql(tmp_path, "export", "a.csv").stderr
    assert dry.stdout.splitlines() == [
        "Shops: 3 added, 0 updated, 0 skipped, 0 unchanged.",
        "The first rows, as stored:",
        r"  line 2: name 'Tea\x1b[2J', type 'Caf\x9be', score 45",
        "  line 3: name 'Otter', x 1.5, y 2.0, score 30",
        "  line 4: name 'Gone', score 0",
        "Rows at 0, 0, stored with no coordinates: 1.",
        r"New types (1): 'Caf\x9be'.",
        "Ignored columns: 'note'.",
        "This was a dry run, so nothing was changed.",
    ]
    real = shopql(tmp_path, "import", "-", given=first)
    assert real.stdout.splitlines()[:8] == dry.stdout.splitlines()[:8]

    second = first.replace("Otter,,3", "Otter,Bakery,4").replace("Gone", "New")
    lines = shopql(tmp_path, "import", "-", "--delete-missing", given=second).stdout.splitlines()
    assert lines[0] == "Shops: 1 added, 1 updated, 0 skipped, 1 unchanged, 1 deleted."
    assert lines[5:11] == [
        "Added, for example:",
        "  line 4: 'New'",
        "Updated, for example:",
        "  line 3: id 2, 'Otter': type none -> 'Bakery', score 30 -> 40",
        "Deleted, for example:",
        "  id 3, name 'Gone'",
    ]
    assert shopql(tmp_path, "export", "a.csv").stdout == "Shops: 3 exported to a.csv.\n"


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_a_dry_run_migrates_nothing(empty_sql, tmp_path):
    create_zoneless_table(empty_sql)
    empty_sql("INSERT INTO tb_shop (id, name) VALUES (1, 'old')")
    before = empty_sql("SELECT sql FROM sqlite_master")
    flags = ("--dry-run", "--database-url", empty_sql.url)
    dry = shopql(tmp_path, "import", "-", *flags, given="id,name\n1,new")
    assert dry.stdout.startswith("Shops: 0 added, 1 updated"), dry.stderr
    assert empty_sql("SELECT sql FROM sqlite_master") == before


@pytest.mark.parametrize("dialect", ["sqlite"])
def test_an_export_that_is_stopped_leaves_no_file(sql, tmp_path):
    sql.add_shops(range(100_000))
    (folder := tmp_path / "out").mkdir()
    command = [SHOPQL, "export", folder / "a.csv"]
    with subprocess.Popen(command, env=environment(database_url=sql.url)) as exporting:
        eventually(lambda: list(folder.iterdir()))
        exporting.send_signal(signal.SIGTERM)
    assert (exporting.returncode, list(folder.iterdir())) == (130, [])
