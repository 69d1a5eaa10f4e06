"""The search index: columns of numbers in memory, which NumPy scans.

Only the index's own process imports this, so a worker never loads NumPy.
"""
