"""Where a frontier's URLs are stored, and the two ways to reach them.

Start with `store.py`, the interface that `sqlite/`, `redis/` and `postgres/` implement.
`embedded.py` offers the SQLite one inside the crawler's process, and `grpc/` offers any to other
processes; only that loads grpc. Components get their frontier from `access.py`.
"""

from frontier_server.embedded import EmbeddedFrontier

__all__ = ["EmbeddedFrontier"]
