"""HTTP: from the bytes of a connection to the operations of a request.

`transport.py` answers a request to /graphql, with the help of `decoding.py`, `encoding.py` and
`headers.py`. An embedded application needs no more than these.

The rest is the server of `shopql serve`. In the order in which a request meets them:

- `listener.py` accepts connections.
- `connection.py` takes one client's requests in order, and `request_reader.py` parses them.
- `http_protocol.py` hands each request to the transport.
- `connections.py` drops clients that stall, or that hold too much.
"""
