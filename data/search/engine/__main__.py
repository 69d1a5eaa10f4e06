"""The process that holds one worker's index. Its standard input is a socket to that worker.

It ends when the socket closes, and so never outlives the worker, even one that is killed.
"""

import gc
import os
import signal
import socket
import traceback
from contextlib import suppress

from shopql.data.search.engine.index import Index
from shopql.data.search.engine.searching import answer
from shopql.data.search.messages import Call, Failure, Reply, Reset, framed, read_request

NICENESS = 7
"""On a core that both want, the worker gets five sixths of the time. So a build of the index, or a
flood of searches, holds up no read. Where there is a core to spare, this changes nothing."""


def main() -> None:
    # A service manager sends this to every process at once, while the worker still has requests
    # to finish.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.nice(NICENESS)
    gc.freeze()
    index = Index({})
    with suppress(ConnectionError), socket.socket(fileno=0) as worker:
        requests = worker.makefile("rb")
        while request := read_request(requests):
            reply: Reply = None
            match request:
                case Reset(columns):
                    index = Index(columns)
                case Call(method, arguments):
                    reply = getattr(index, method)(*arguments)
                case question:
                    try:
                        reply = answer(index, question)
                    except Exception:  # which must not cost everyone else the index
                        reply = Failure(traceback.format_exc())
            worker.sendall(framed(reply))


if __name__ == "__main__":
    main()
