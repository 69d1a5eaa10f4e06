"""HTTP: from the bytes of a connection to the operations of a request.

`transport.py` answers a request to /graphql, with the help of `decoding.py`, `encoding.py`,
`negotiation.py`, `caching.py` and `weight.py`, which estimates the memory that a request holds.
`origins.py` checks the origins for CORS. An embedded application needs no more than these.

The rest is the server of `shopql serve`. In the order in which a request meets them:

- `backlog.py` accepts connections that wait in the kernel while the worker is busy.
- `connection.py` takes one client's requests in order, and `request_reader.py` parses them.
- `line.py` has connections wait when the current round of the event loop has become long.
- `http_protocol.py` hands each request to the transport, and `access_log.py` can log it.
- `connections.py` drops clients that stall, or that hold too much.
"""
