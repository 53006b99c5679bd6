"""Answering a stream of queries: `local` or `remote` gives a source, and `stream` prints it."""
