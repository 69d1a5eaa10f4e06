import os
import re
import signal
import sys

import psutil
import pytest

from support import faults, stubborn_worker
from support.processes import Process, eventually
from support.shopql_server import ShopqlServer

pytestmark = pytest.mark.usefixtures("unforked")


def workers_of(server):
    children = psutil.Process(server.pid).children()
    return [each for each in children if "spawn_main" in " ".join(each.cmdline())]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_while_workers_are_importing_ends_all_quietly(tmp_path, number):
    server = ShopqlServer(tmp_path, "--workers", 2)

    def is_importing():
        # By then Python has set its handler for Ctrl-C, and most of the imports are yet to come.
        workers = workers_of(server)
        return len(workers) == 2 and workers[0].memory_info().rss > 25 * 10**6

    server.is_ready = lambda: eventually(is_importing, seconds=60, ignoring=psutil.Error)
    with server:
        workers = workers_of(server)
        os.killpg(server.pid, number)
        assert server.process.wait(10) == 0
    assert not any(each.is_running() for each in workers)
    assert server.log == ""


def test_a_worker_that_hangs_or_is_stopped_is_replaced(serve):
    server = serve("--workers", 2, program=faults.with_faults([faults.little_patience]))
    server.http.headers["connection"] = "close"
    server.health()  # and with that, the connection that was open
    eventually(lambda: server.log == f"shopql is at {server.url}/graphql\n")
    hung, stopped = workers_of(server)
    eventually(lambda: hung.children() and stopped.children(), seconds=60)  # their indexes
    stopped.terminate()
    eventually(lambda: not stopped.is_running(), seconds=30)
    assert server.name_of(1) is None
    hung.suspend()
    eventually(lambda: not hung.is_running(), seconds=30)
    assert f"Worker {hung.pid} has hung" in server.log
    assert server.name_of(1) is None


def test_a_worker_that_hangs_while_it_starts_or_stops_is_killed(tmp_path):
    program = Process([sys.executable, stubborn_worker.__file__], tmp_path / "log", cwd=tmp_path)
    program.is_ready = lambda: True
    with program:
        assert program.process.wait(30) == 0
    assert re.sub(r"Worker \d+ ", "", program.log).splitlines() == [
        "has hung for 0.3 s, and is killed",
        "ended with status -9, and is replaced",
        "has hung for 0.2 s, and is killed",
    ]
