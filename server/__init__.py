"""The command line, the HTTP transport and the compiled plans."""
