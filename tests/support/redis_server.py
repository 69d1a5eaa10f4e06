import signal

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from support.processes import Process, find_program, free_port


class RedisServer(Process):
    stop_signal = signal.SIGKILL

    def __init__(self, directory, *options, **client_options):
        directory.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis(
            "127.0.0.1", self.port, retry=Retry(NoBackoff(), 1), **client_options
        )
        program = find_program("redis-server") or find_program("valkey-server")
        command = [program, "--bind", "127.0.0.1", "--port", self.port, "--dir", directory]
        super().__init__([*command, "--save", "", *options], directory / "redis.log")

    def is_ready(self):
        try:
            return self.client.ping()
        except redis.RedisError:
            return False

    def stop(self):
        self.client.close()
        super().stop()

    def calls(self, command):
        return self.client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)
