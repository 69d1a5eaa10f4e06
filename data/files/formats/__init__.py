"""Splitting a file into records, which are rows of cells that are not yet understood."""
