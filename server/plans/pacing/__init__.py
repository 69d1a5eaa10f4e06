"""Making long work give way to other requests.

A worker has one thread, so a request that computes holds up all the others. Long work therefore
calls `Work.checkpoint` often (`work.py`), which pauses it once the current *slice* is spent. A
slice is a few milliseconds of one *round* of the event loop, in which the loop polls its sockets
and runs all callbacks that are ready. `pacer.py` decides which request gets the next slice.

A checkpoint can lie deep in code that cannot `await`, such as graphql-core's validator. So that
code runs in a greenlet (`runner.py`), which is a call stack that can be set aside and taken up
again. Most requests are too short to need any of this, and never get a greenlet.

Memory is shared out too. A request that holds much of it is called *large*, and may go on only in
*the room* (`room.py`), which has space for one request at a time.
"""
