"""Offers a frontier over gRPC, with TLS, health checks and reflection."""

import contextlib
import gc
import itertools
import socket
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import grpc
import msgspec
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from frontier_client import FrontierError
from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import tls_files, wire
from frontier_server.backends import StoreLocation, open_store
from frontier_server.deadlines import DEADLINE, LateWriteError, require_in_time
from frontier_server.grpc.generation import ServerGeneration
from frontier_server.grpc.put_streams import PutHandler
from frontier_server.grpc.service import BadRequestError, FrontierService, NotFoundError
from frontier_server.grpc.worker_list import WorkerList
from frontier_server.settings import ServerSettings, ServerTlsSettings
from frontier_server.store import StoreOutageError
from topology.metrics import Counter

__all__ = ["ServerSettings", "serving"]

GRACE_S = 3.0
COLLECT_EVERY_CALLS = 500

CALLS = Counter("fluxcrawl_frontier_server_calls_total", "Calls begun.", "rpc")

_calls = itertools.count(1)

_CODES: dict[type[Exception], grpc.StatusCode] = {
    msgspec.DecodeError: grpc.StatusCode.INVALID_ARGUMENT,
    BadRequestError: grpc.StatusCode.INVALID_ARGUMENT,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    FrontierError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    LateWriteError: grpc.StatusCode.ABORTED,
    StoreOutageError: grpc.StatusCode.UNAVAILABLE,
    ConnectionAbortedError: grpc.StatusCode.UNAVAILABLE,
}


@contextlib.asynccontextmanager
async def serving(
    location: StoreLocation,
    host: str,
    port: int,
    settings: ServerSettings,
    workers: WorkerList | None = None,
) -> AsyncIterator[str]:
    """Serve while inside the block, which is given the address. Port 0 picks a free one."""
    with open_store(location) as store:
        server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
        address = _listen(server, host, port, settings.tls)
        store.set_policies(settings.queue_policies.policies())
        generation = ServerGeneration(store)
        service, put_handler = (
            FrontierService(store, address, generation, workers or WorkerList()),
            PutHandler(store, generation),
        )
        server.add_generic_rpc_handlers(_handlers(service, put_handler, generation, settings))
        checks = health.aio.HealthServicer()
        await checks.set(wire.SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        services = [wire.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(services, server)
        await server.start()
        try:
            yield address
        finally:
            await checks.enter_graceful_shutdown()
            put_handler.drain()
            await server.stop(GRACE_S)
            put_handler.drain()
            await put_handler.wait_until_stored()


def _handlers(
    service: FrontierService,
    put_handler: PutHandler,
    generation: ServerGeneration,
    settings: ServerSettings,
) -> list[grpc.GenericRpcHandler]:
    puts: dict[str, Any] = {
        "PutURLs": put_handler.put_urls,
        "PutDiscovered": put_handler.put_discovered,
        "PutPacked": put_handler.put_packed,
    }
    services: dict[str, dict[str, Any]] = {wire.SERVICE: {}, wire.OUR_SERVICE: {}}
    for name, method in wire.METHODS.items():
        if settings.batching or name not in ("PutDiscovered", "PutPacked"):
            services[method.service][name] = _handler(
                name, puts.get(name) or getattr(service, name), generation
            )
    return [grpc.method_handlers_generic_handler(*service) for service in services.items()]


def _handler(name: str, answer: Callable[..., Any], generation: ServerGeneration) -> Any:
    method = wire.METHODS[name]

    def ask(request: Any, context: Any) -> Any:
        CALLS.inc(name)
        if not next(_calls) % COLLECT_EVERY_CALLS:
            gc.collect(1)  # gRPC leaves a cycle behind each call, and megabytes would pile up.
        headers = dict(context.invocation_metadata())
        generation.require(headers.get(wire.GENERATION_HEADER) or generation.current())
        if name in wire.CALLS_WITH_DEADLINE:
            DEADLINE.set(wire.read_deadline(headers.get(wire.DEADLINE_HEADER, "")))
            require_in_time()
        if method.request is not pb.GetParams:
            return answer(request)
        return answer(request, headers.get(wire.HOLDER, b"").decode(errors="replace"))

    async def unary(request: Any, context: Any) -> Any:
        try:
            return await ask(request, context)
        except tuple(_CODES) as error:
            await context.abort(_code_of(error), str(error))

    async def streaming(request: Any, context: Any) -> None:
        try:
            async with contextlib.aclosing(ask(request, context)) as replies:
                async for reply in replies:
                    await context.write(reply)
        except tuple(_CODES) as error:
            await context.abort(_code_of(error), str(error))
        except grpc.aio.InternalError:
            pass  # This is how a write reports that the client has gone.

    return getattr(grpc, f"{method.shape}_rpc_method_handler")(
        streaming if method.shape.endswith("stream") else unary,
        request_deserializer=method.request.FromString,
        response_serializer=method.reply.SerializeToString,
    )


def _code_of(error: Exception) -> grpc.StatusCode:
    return next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)


def _listen(server: grpc.aio.Server, host: str, port: int, tls: ServerTlsSettings) -> str:
    name = f"[{host}]" if ":" in host else host
    try:
        # gRPC does not say why it cannot bind, and is content with one address of several.
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
        if tls.cert_chain and tls.private_key:
            key = tls_files.read_private_key(tls.private_key, tls.password)
            credentials = grpc.ssl_server_credentials(
                [(key, Path(tls.cert_chain).read_bytes())],
                root_certificates=Path(tls.trusted).read_bytes() if tls.trusted else None,
                require_client_auth=bool(tls.trusted),
            )
            return f"{name}:{server.add_secure_port(f'{name}:{port}', credentials)}"
        return f"{name}:{server.add_insecure_port(f'{name}:{port}')}"
    except (OSError, RuntimeError, UnicodeError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise FrontierError(f"cannot listen on {name}:{port}: {reason}.") from None
