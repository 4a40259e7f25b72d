from tests.frontier_server.conftest import connect, in_redis, open_redis, redis_server, serve, stack

__all__ = ["connect", "in_redis", "open_redis", "redis_server", "serve", "stack"]
