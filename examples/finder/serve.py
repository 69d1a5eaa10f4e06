#!/usr/bin/env python3
"""Runs scripts/serve, and serves this folder on the next port. Other flags go to shopql."""

import argparse
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent


class Files(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("cache-control", "no-cache")  # so that a reload shows each edit
        super().end_headers()

    def log_message(self, *_):
        pass


def serve_page(host, port):
    server = ThreadingHTTPServer((host, port), partial(Files, directory=HERE))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--host", default="127.0.0.1", help="the address that browsers will open")
    parser.add_argument("--port", default=8000, type=int, help="shopql's port")
    given, flags = parser.parse_known_args()
    host, port = given.host, given.port
    page = f"http://{host}:{port + 1}"
    try:
        serve_page(host, port + 1)
    except OSError as error:
        sys.exit(f"Cannot serve {page}: {error.strerror}. Try another --port.")

    flags += ["--host", host, "--port", str(port), "--cors-origin", page]
    shopql = subprocess.Popen([HERE.parents[1] / "scripts/serve", *flags])
    signal.signal(signal.SIGINT, lambda *_: None)  # the terminal sends Ctrl-C to shopql too
    signal.signal(signal.SIGTERM, lambda *_: shopql.terminate())
    while shopql.poll() is None:
        if is_listening(host, port):
            api = "" if port == 8000 else f"?api=http://{host}:{port}/graphql"
            print(f"The finder is at {page}/{api}", flush=True)
            break
        time.sleep(0.2)
    sys.exit(shopql.wait())


if __name__ == "__main__":
    main()
