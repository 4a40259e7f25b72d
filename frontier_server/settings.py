"""The settings of `fluxcrawl frontier serve`."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from frontier_client.grpc import tls_files
from frontier_server.store import Policy
from topology.settings import Problem, Settings, group, setting

REDIS_SCHEMES = ("redis://", "rediss://", "unix://")
POSTGRES_SCHEMES = ("postgresql://", "postgres://")
_MOST = 2**31 - 1


class _PolicyEntry(msgspec.Struct, forbid_unknown_fields=True):
    delay: Annotated[float, msgspec.Meta(ge=0, le=_MOST)] | None = None
    limit: Annotated[int, msgspec.Meta(ge=0, le=_MOST)] | None = None
    priority: Annotated[int, msgspec.Meta(ge=-_MOST, le=_MOST)] | None = None


class QueuePolicySettings(Settings):
    """The delay, limit and priority of queues: the defaults, and those for single hosts."""

    delay_s: float | None = setting(
        "frontier.default.delay",
        None,
        "Least seconds between a queue's hand-outs. Unset: 0, or the default that a client set.",
        minimum=0,
    )
    limit: int = setting(
        "frontier.default.limit",
        0,
        "Stop serving a queue once this many of its URLs are completed. 0: no limit.",
        minimum=0,
        maximum=_MOST,
    )
    queues: dict[str, Any] = setting(
        "frontier.queues",
        {},
        "A map from a queue's key, usually its host, to its `delay`, `limit` and `priority`.",
    )

    def policies(self) -> dict[str, Policy]:
        named = {key: _policy(entry) for key, entry in self.queues.items()}
        return named | {"": Policy(self.delay_s, self.limit or None)}

    def problems(self) -> Iterator[Problem]:
        for key, entry in self.queues.items():
            try:
                _policy(entry)
            except msgspec.ValidationError as error:
                fix = "Write it as {delay: SECONDS, limit: COUNT, priority: NUMBER}"
                yield Problem(f"frontier.queues: {key}: {error}. {fix}.", key="frontier.queues")


class ServerTlsSettings(Settings):
    cert_chain: str | None = setting(
        "frontier.tls.cert.chain",
        None,
        "PEM file with the server's certificate chain. Setting it switches TLS on.",
    )
    private_key: str | None = setting(
        "frontier.tls.private.key", None, "PEM file with the server's key."
    )
    password: str | None = setting(
        "frontier.tls.private.key.password",
        None,
        "Password of the server's key, if that is encrypted.",
        secret=True,
    )
    trusted: str | None = setting(
        "frontier.tls.trust.cert.collection",
        None,
        "PEM file of authorities. If set, each client must show a certificate from one of them.",
    )

    def problems(self) -> Iterator[Problem]:
        key = "frontier.tls.trust.cert.collection"
        yield from tls_files.identity_problems(
            "frontier.tls", self.cert_chain, self.private_key, self.password
        )
        yield from tls_files.authority_problems(key, self.trusted)
        if self.trusted and not (self.cert_chain or self.private_key):
            yield Problem(f"{key} needs TLS: set frontier.tls.cert.chain and its key.", key=key)


class RedisFrontierSettings(Settings):
    url: str | None = setting(
        "frontier.redis.url",
        None,
        "Keep a server's frontier in this Redis, as in `redis://USER:PASSWORD@HOST:6379/0`.",
        secret=True,
    )
    prefix: str = setting(
        "frontier.redis.prefix",
        "fluxcrawl:frontier:",
        "What its keys start with. Servers with the same prefix share one frontier.",
    )
    requires_aof: bool = setting(
        "frontier.redis.require.aof",
        True,
        "Refuse a Redis without an append-only file. Switch it off for a hosted one that keeps "
        "its data in another way.",
    )

    def problems(self) -> Iterator[Problem]:
        if self.url is not None and not self.url.startswith(REDIS_SCHEMES):
            message = "frontier.redis.url must be a URL such as redis://localhost:6379."
            yield Problem(message, key="frontier.redis.url")


class PostgresFrontierSettings(Settings):
    url: str | None = setting(
        "frontier.postgres.url",
        None,
        "Keep a server's frontier in this PostgreSQL, as in "
        "`postgresql://USER:PASSWORD@HOST,STANDBY/DATABASE`.",
        secret=True,
    )
    schema: str = setting(
        "frontier.postgres.schema",
        "fluxcrawl_frontier",
        "The schema of its tables. Servers with the same schema share one frontier.",
    )

    def problems(self) -> Iterator[Problem]:
        if self.url is not None and not self.url.startswith(POSTGRES_SCHEMES):
            message = "frontier.postgres.url must be a URL such as postgresql://localhost/crawl."
            yield Problem(message, key="frontier.postgres.url")
        if not re.fullmatch(r"\w{1,63}", self.schema, re.ASCII):
            message = "frontier.postgres.schema must be 1 to 63 letters, digits and underscores."
            yield Problem(message, key="frontier.postgres.schema")


class ServerSettings(Settings):
    batching: bool = setting(
        "frontier.put.discovered.enabled",
        True,
        "Offer PutDiscovered. Without it the server acts like URLFrontier before 2.6.",
    )
    queue_policies: QueuePolicySettings = group(QueuePolicySettings)
    tls: ServerTlsSettings = group(ServerTlsSettings)
    redis: RedisFrontierSettings = group(RedisFrontierSettings)
    postgres: PostgresFrontierSettings = group(PostgresFrontierSettings)

    @property
    def shared_stores(self) -> list[RedisFrontierSettings | PostgresFrontierSettings]:
        """Those that are given a URL. A server needs either one of them or a directory."""
        return [store for store in (self.redis, self.postgres) if store.url]


def _policy(entry: Any) -> Policy:
    checked = msgspec.convert(entry, _PolicyEntry, strict=False)
    return Policy(checked.delay, checked.limit, checked.priority)
