"""Visits become a `Table`, and a table becomes chunks of bytes. Each step streams."""
