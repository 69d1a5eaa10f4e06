"""Automatic persisted queries: a client sends a document once, and its SHA-256 from then on."""

import hashlib
import sys
from typing import Any

from shopql.data.util.memo import Memo
from shopql.server.errors import HttpError

STORE_BYTES = 5 * 2**20


class PersistedQueries:
    def __init__(self) -> None:
        self._texts: Memo[str, str] = Memo(STORE_BYTES)

    def text_for(self, extension: Any, text: str | None) -> str:
        """The document that a request's `persistedQuery` extension and `query` stand for."""
        match extension:
            case {"version": 1, "sha256Hash": str(digest)}:
                digest = digest.lower()
            case _:
                raise HttpError(400, "persistedQuery must have version 1 and a sha256Hash.")
        if text is None:
            if digest not in self._texts:
                # Clients match this very message, and then send the text.
                raise HttpError(200, "PersistedQueryNotFound", "PERSISTED_QUERY_NOT_FOUND")
            return self._texts[digest]
        if hashlib.sha256(text.encode()).hexdigest() != digest:
            raise HttpError(400, "sha256Hash is not the SHA-256 of the query.")
        if digest not in self._texts:
            self._texts.keep(digest, text, sys.getsizeof(text) + 200)
        return text
