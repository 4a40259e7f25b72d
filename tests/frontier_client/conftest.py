from tests.frontier_server.conftest import connect, stack

__all__ = ["connect", "stack"]
