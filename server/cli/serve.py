"""`shopql serve`: prepares the database and Redis, and runs the workers."""

import asyncio
import shutil
import signal
import sys
from argparse import Namespace
from functools import cache, partial

from shopql.server.cli import demo, logs
from shopql.server.cli.supervisor import supervise
from shopql.server.cli.worker_process import run_worker
from shopql.server.http.listener import bind
from shopql.server.provisioning import prepare_to_serve, private_redis_if_needed
from shopql.server.settings import Settings


def serve(settings: Settings, args: Namespace) -> None:
    _exit_cleanly_on_signals()
    # For the person who started the server. Where a program reads the output, it is logged.
    announce = logs.logger.info if args.log_format == "json" else partial(print, flush=True)

    with bind(args.host, args.port) as listener:
        if args.demo and demo.applies(settings):
            settings = demo.settings_for(settings)
            asyncio.run(demo.create(settings))
            command = "shopql" if shutil.which("shopql") else sys.argv[0]
            announce(f"Serving invented demo shops. Load your own with: {command} import FILE")
        asyncio.run(prepare_to_serve(settings))

        host = f"[{args.host}]" if ":" in args.host else args.host
        url = f"http://{host}:{listener.getsockname()[1]}/graphql"
        # Whoever reads this line may connect at once, so it waits until a worker serves.
        announce_once = cache(lambda: announce(f"shopql is at {url}"))
        run = partial(run_worker, settings, args, listener)
        with private_redis_if_needed(settings):
            if args.workers == 1:
                run(announce_once)
            else:
                logs.configure(args.log_format)
                supervise(run, args.workers, listener, args.shutdown_delay, announce_once)


def _exit_cleanly_on_signals() -> None:
    # Until a worker or the supervisor takes these over. Exiting by an exception runs the clean-up
    # in `serve`, which the default handler would skip.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit())
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
