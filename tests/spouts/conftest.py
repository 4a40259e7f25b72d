from tests.bolts.conftest import frontier, start

__all__ = ["frontier", "start"]
