"""The client for a URLFrontier server, ours or the Java one.

Start with `remote.py`. Its calls go through `reconnecting.py`, which waits out outages, and its
writes through `pending_writes.py`. `wire.py` converts our records to protobuf messages and back.
"""
