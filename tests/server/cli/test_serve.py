import os
import shutil
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from itertools import product
from pathlib import Path

import psutil
import pytest

from support import faults
from support.processes import eventually
from support.shopql_server import SHOPQL, ShopqlServer, run_shopql


def children(server):
    return psutil.Process(server.pid).children(recursive=True)


def is_serving(process):
    return "python" in process.name() and any(".db" in file.path for file in process.open_files())


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("workers", "number"),
    [*product([1, 2], [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]), (1, signal.SIGHUP)],
)
def test_no_child_and_no_socket_is_left_behind(unforked, serve, workers, number, tmp_path):
    server = serve("--demo", "--workers", workers)
    eventually(lambda: workers == 1 or sum(map(is_serving, children(server))) == workers)
    started = children(server)
    [link] = (tmp_path / ".shopql").glob("*.sock")
    path = link.resolve()
    assert any("-server" in child.name() for child in started)
    (os.killpg if number == signal.SIGINT else os.kill)(server.pid, number)
    assert server.process.wait(20) == (-9 if number == signal.SIGKILL else 0)
    eventually(lambda: all(map(is_gone, started)) and not path.exists() and not link.is_symlink())
    assert "Traceback" not in server.log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_running_request_is_finished_first(serve, number, tmp_path):
    server = serve("--demo", program=faults.with_faults([faults.hold_after_select]))
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.name_of, 1)
        eventually((tmp_path / "held").exists)
        os.killpg(server.pid, number)
        time.sleep(0.5)
        (tmp_path / "hold").unlink()
        assert running.result() == "The Imaginary Teahouse"
    assert server.process.wait(20) == 0
    assert "unavailable" not in server.log


def test_a_second_ctrl_c_ends_a_running_request_without_a_traceback(serve, tmp_path):
    program = faults.with_faults([faults.hold_after_select])
    server = serve("--demo", "--shutdown-delay", 600, program=program)
    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as pool:
        pool.submit(server.name_of, 1)
        eventually((tmp_path / "held").exists)
        os.killpg(server.pid, signal.SIGINT)
        eventually(lambda: "shutting down" in server.http.get("/readyz").text)
        os.killpg(server.pid, signal.SIGINT)
        assert server.process.wait(20) == 0
    assert "Traceback" not in server.log


def test_under_nohup_a_hangup_is_ignored(serve):
    server = serve("--demo", program=("nohup", SHOPQL))
    os.killpg(server.pid, signal.SIGHUP)
    time.sleep(0.3)
    assert "shutting down" not in server.http.get("/readyz").text


def test_the_private_redis_has_no_port_and_is_restarted(serve, tmp_path):
    server = serve("--demo")
    [redis] = [child for child in children(server) if "-server" in child.name()]
    assert redis.net_connections("inet") == []
    redis.kill()
    assert server.name_of(1)
    eventually(lambda: is_gone(redis) and server.health()["status"] == "ok")
    eventually(lambda: server.name_of(2) and "a shop" in run_shopql(tmp_path, "check", 2).stdout)


def test_without_a_redis_installed_reads_come_from_sql(serve):
    server = serve("--demo", program=(shutil.which("env"), "PATH=/nowhere", SHOPQL))
    assert server.name_of(1) == "The Imaginary Teahouse"
    assert "Install redis-server" in server.log


def test_the_demo_gives_way_to_the_first_import(serve, tmp_path):
    demo = serve("--demo")
    assert "invented demo shops" in demo.log
    assert None not in demo.names_of(range(1, 37))
    (tmp_path / "shops.csv").write_text("name\nreal\n")
    assert "replace the demo" in run_shopql(tmp_path, "import", "shops.csv").stdout
    assert "demo" not in run_shopql(tmp_path, "import", "shops.csv").stdout
    assert demo.name_of(1) == "The Imaginary Teahouse"
    real = serve("--demo")
    assert real.names_of([1, 3]) == ["real", None]
    assert "demo" not in real.log


def test_the_demo_has_no_effect_once_a_url_is_set(serve, redis_server, tmp_path):
    assert serve("--demo", redis_url=redis_server.url).name_of(1) is None
    assert serve("--demo", database_url=f"sqlite:///{tmp_path}/own.db").name_of(1) is None


def test_an_awkward_data_directory_is_no_trouble(serve, tmp_path):
    server = serve("--demo", data_dir=tmp_path / ("long " * 30) / "茶?%20#")
    assert server.name_of(1)
    assert server.health()["status"] == "ok"


@pytest.mark.parametrize(
    ("flags", "settings", "cause"),
    [
        ([], {"shop_ttl": "soon"}, "SHOPQL_SHOP_TTL should be a valid integer"),
        (["--absent-ttl", "0"], {}, "--absent-ttl should be greater"),
        (["--workers", "0"], {}, "--workers: must be from 1"),
        (["--root-path", "//shop.example"], {}, "must be like /shops"),
        (["--cors-origin", "shop.example"], {}, "must be like https://"),
        ([], {"key_prefix": "lease"}, "SHOPQL_KEY_PREFIX must not cover"),
        ([], {"redis_url": "http://:hush@127.0.0.1"}, "SHOPQL_REDIS_URL must be"),
        ([], {"redis_url": "redis://:hush/x@127.0.0.1"}, "SHOPQL_REDIS_URL must be"),
        ([], {"redis_url": "redis://127.0.0.1:1?colour=hush"}, "SHOPQL_REDIS_URL must be"),
        ([], {"redis_url": "redis+cluster://127.0.0.1:1/3"}, "SHOPQL_REDIS_URL must be"),
        ([], {"database_url": "oracle://a:hush@127.0.0.1/b"}, "SHOPQL_DATABASE_URL must be"),
        ([], {"database_url": "mysql://a:x@hush@127.0.0.1/b"}, "%40"),
        ([], {"database_url": "mysql://a:hush@127.0.0.1:1/b?colour=red"}, "colour"),
        ([], {"database_url": "sqlite:///not-a-database"}, "file is not a database"),
        ([], {"database_url": "sqlite://data/shops.db"}, "three slashes"),
        ([], {"data_dir": "not-a-database"}, "not-a-database"),
    ],
)
def test_a_bad_setting_gets_one_clear_line(tmp_path, flags, settings, cause):
    (tmp_path / "not-a-database").write_text("plain text " * 100)
    result = run_shopql(tmp_path, "serve", "--port", 0, *flags, **settings)
    assert result.returncode != 0
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1
    assert "hush" not in result.stderr


def test_a_taken_port_gets_one_clear_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run_shopql(tmp_path, "serve", "--port", port)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"port {port}: Address already in use" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, nobody else can take the port")
def test_the_port_is_closed_until_a_worker_has_started_and_may_be_lost_meanwhile(tmp_path):
    (tmp_path / "hold").touch()
    server = ShopqlServer(tmp_path, program=faults.with_faults([faults.hold_the_start]))
    server.is_ready = (tmp_path / "held").exists
    with server:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", server.port))
        assert server.log == ""
        with socket.create_server(("127.0.0.1", server.port)):
            (tmp_path / "hold").unlink()
            assert server.process.wait(20) != 0
    [line] = server.log.splitlines()
    assert f"port {server.port}: Address already in use" in line


def test_a_server_that_is_stopped_while_it_starts_never_opens_its_port(tmp_path):
    (tmp_path / "hold").touch()
    program = faults.with_faults([faults.hold_the_start])
    server = ShopqlServer(tmp_path, "--shutdown-delay", 600, program=program)
    server.is_ready = (tmp_path / "held").exists
    with server:
        server.process.terminate()
        (tmp_path / "hold").unlink()
        server.process.wait(20)
    assert server.log == ""


def test_the_version_is_that_of_the_package(unforked, tmp_path):
    assert run_shopql(tmp_path, "--version").stdout == f"shopql {version('shopql')}\n"


def test_metrics_are_summed_over_workers_and_outlive_one(serve):
    server = serve("--demo", "--workers", 2)
    # A worker that was paused while it started might hold SQLite's lock, and so stop the other.
    eventually(lambda: server.metric("shopql_index_builds_total") == 2, seconds=60)
    workers = [child for child in children(server) if "spawn_main" in " ".join(child.cmdline())]
    server.http.headers["connection"] = "close"
    server.health()  # and with that, the connection that was open
    for paused in workers:
        paused.suspend()
        eventually(lambda: server.health()["status"] == "ok")
        server.names_of([1, 2, 404])
        paused.resume()
    directory = Path(workers[0].environ()["PROMETHEUS_MULTIPROC_DIR"])
    [gauges] = directory.glob(f"gauge_*_{workers[0].pid}.db")
    workers[0].kill()
    eventually(lambda: server.http.get("/metrics") and not gauges.exists())
    answers = ("sql_found", "sql_absent", "hit", "sentinel")
    assert [server.metric(f'shopql_ids_total{{answer="{a}"}}') for a in answers] == [2, 1, 2, 1]
    assert server.metric("shopql_request_seconds_count") == 2
    assert server.metric("shopql_batch_size_sum") == 6
