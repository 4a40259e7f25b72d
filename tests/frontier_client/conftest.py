from tests.frontier_server.conftest import (
    connect,
    in_postgres,
    in_redis,
    open_redis,
    postgres_server,
    redis_server,
    serve,
    stack,
)

__all__ = [
    "connect",
    "in_postgres",
    "in_redis",
    "open_redis",
    "postgres_server",
    "redis_server",
    "serve",
    "stack",
]
