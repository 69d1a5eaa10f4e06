"""Finding shops in an index that each worker keeps, so that no search reaches the database.

`engine` is the index itself, and runs in a child process. All else here runs in the worker:
`indexer` fills the index and keeps it current, and `finder` answers searches from it.
"""
