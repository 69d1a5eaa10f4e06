"""HTTP: from the bytes of a connection to the operations of a request."""
