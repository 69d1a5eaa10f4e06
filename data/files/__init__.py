"""Shops and types in files: `importing` reads them in, and `exporting` writes them out."""
