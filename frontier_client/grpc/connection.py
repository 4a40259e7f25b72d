"""One connection to a frontier server. Once it has failed it is replaced, never repaired."""

import asyncio
import ipaddress
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import grpc

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import tls_files, wire
from frontier_client.interface import FrontierError
from frontier_client.settings import ClientTlsSettings
from topology import clock

Headers = Sequence[tuple[str, str | bytes]]


def credentials(tls: ClientTlsSettings) -> grpc.ChannelCredentials | None:
    if not tls.enabled:
        return None
    if problems := [problem.message for problem in tls.problems()]:
        raise FrontierError(" ".join(problems))
    return grpc.ssl_channel_credentials(
        Path(tls.trusted).read_bytes() if tls.trusted else None,
        tls_files.read_private_key(tls.private_key, tls.password) if tls.private_key else None,
        Path(tls.cert_chain).read_bytes() if tls.cert_chain else None,
    )


def describe(error: BaseException) -> str:
    if not isinstance(error, grpc.aio.AioRpcError):
        return str(error) or type(error).__name__
    if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
        return "it does not answer"
    return (error.details() or error.code().name).rpartition("last error: ")[2]


class GrpcConnection:
    """A gRPC channel, and what `handshake` has learned about the server at its other end."""

    def __init__(
        self, address: str, secured: grpc.ChannelCredentials | None, *, has_fallbacks: bool = False
    ) -> None:
        self.address = address
        self._has_fallbacks = has_fallbacks
        self.answered_at = 0.0
        self.deadline = ""
        """When the server is to refuse what is written now, if the client has others to move to."""
        options = [
            ("grpc.use_local_subchannel_pool", 1),  # Start afresh, without an older one's back-off.
            ("grpc.enable_retries", 0),  # A silent retry could reach a restarted server unnoticed.
            ("grpc.max_receive_message_length", -1),  # ListQueues comes as one message.
            ("grpc.enable_http_proxy", int(not _is_loopback(address))),
        ]
        if secured:
            self._channel = grpc.aio.secure_channel(address, secured, options)
        else:
            self._channel = grpc.aio.insecure_channel(address, options)
        self.rpc: dict[str, Any] = {
            name: getattr(self._channel, method.shape)(
                f"/{method.service}/{name}",
                request_serializer=method.request.SerializeToString,
                response_deserializer=method.reply.FromString,
            )
            for name, method in wire.METHODS.items()
        }
        self.is_fluxcrawl = self.has_operator_blocks = self.lists_crawler_blocks = False
        self.has_shared_values = False
        self.identity = 0
        self._headers: Headers = ()
        self._ahead_s: int | None = None
        self.escape = wire.NO_ESCAPING
        self.batching = True
        self.packs_batches = False
        self.failure: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    async def handshake(self, timeout_s: float, escape_underscores: bool) -> None:
        """Find out which kind of server this is, what it supports and what its clock says."""
        asked_at = clock.now()
        counts = await self.ping(timeout_s)
        self.is_fluxcrawl = wire.OUR_SERVER in counts
        self.has_operator_blocks = counts.get(wire.OUR_SERVER, 0) >= wire.WITH_OPERATOR_BLOCKS
        self.lists_crawler_blocks = counts.get(wire.OUR_SERVER, 0) >= wire.WITH_CRAWLER_BLOCKS
        self.has_shared_values = counts.get(wire.OUR_SERVER, 0) >= wire.WITH_SHARED_VALUES
        self.identity = counts.get(wire.IDENTITY, 0)
        if wire.NOW_MS in counts:
            # The server read its clock between these two moments of ours.
            least_s, most_s = (counts[wire.NOW_MS] / 1000 - at for at in (clock.now(), asked_at))
            self._ahead_s = 0 if least_s - 0.5 <= 0 <= most_s + 0.5 else round(least_s)
        if wire.GENERATION in counts:
            self._headers = [(wire.GENERATION_HEADER, str(counts[wire.GENERATION]))]
            self.rpc = {name: partial(self._call, rpc) for name, rpc in self.rpc.items()}
        self.escape = wire.NameEscaping(escape_underscores and not self.is_fluxcrawl)
        # The probe sends nothing: a write that races the refusal turns UNIMPLEMENTED into INTERNAL.
        probe = self.rpc["PutDiscovered"](timeout=timeout_s)
        try:
            await probe.done_writing()
            await probe.read()
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.UNIMPLEMENTED:
                raise
        self.batching = await probe.code() != grpc.StatusCode.UNIMPLEMENTED
        self.packs_batches = counts.get(wire.OUR_SERVER, 0) >= wire.WITH_PACKED_BATCHES

    async def ping(self, timeout_s: float | None = None) -> dict[str, int]:
        """Ask something that the server needs its store for. The answer moves the deadline on."""
        one_queue = pb.QueueWithinCrawlParams(key="probe.invalid", local=True)
        counts = dict((await self.rpc["GetStats"](one_queue, timeout=timeout_s)).counts)
        self.answered_at = time.monotonic()
        if self._has_fallbacks and wire.STEADY_MS in counts:
            self.deadline = str(counts[wire.STEADY_MS] + round(wire.WRITE_DEADLINE_S * 1000))
        return counts

    def _call(self, rpc: Any, *request: Any, metadata: Headers = (), **options: Any) -> Any:
        deadline = [(wire.DEADLINE_HEADER, self.deadline)] if self.deadline else []
        return rpc(*request, metadata=[*self._headers, *deadline, *metadata], **options)

    @property
    def ahead_s(self) -> float:
        """How far times on the wire are ahead of `clock.now`. Only our server tells its time."""
        return clock.skew() if self._ahead_s is None else self._ahead_s

    def is_alive(self) -> bool:
        """Whether the connection is still up.

        Check it before each call, or gRPC would silently connect to a server that has restarted.
        """
        if not self.failure.done() and self._channel.get_state() != grpc.ChannelConnectivity.READY:
            self.fail("the connection was closed")
        return not self.failure.done()

    def fail(self, reason: str) -> None:
        if not self.failure.done():
            self.failure.set_result(reason)

    async def close(self) -> None:
        self.fail("the connection was closed")
        await self._channel.close()


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]").lower()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
