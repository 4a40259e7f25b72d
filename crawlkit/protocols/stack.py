"""Takes a request through the middlewares to its scheme's protocol, and the response back."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from crawlkit.http.response import FetchError
from crawlkit.protocols.base import Protocol, Request, Surroundings
from crawlkit.protocols.schemes import WEB, SchemeSettings
from crawlkit.records import Page
from crawlkit.rendering.settings import RenderSettings
from topology.settings import Problem, Settings, group, setting

_MIDDLEWARES = "fetcher.middlewares"


class Middleware:
    """Override either method, plain or async. Raise `FetchError` to fail with a reason."""

    def request(self, request: Request) -> Any:
        """Return the request to send, or a `Page` to answer it without one."""
        return request

    def response(self, request: Request, page: Page) -> Any:
        """Return the page to pass on."""
        return page


class StackSettings(Settings):
    middlewares: tuple[str, ...] = setting(
        _MIDDLEWARES,
        (),
        "Subclasses of `crawlkit.Middleware`. Requests pass them in order, and responses back.",
    )
    schemes: SchemeSettings = group(SchemeSettings)
    render: RenderSettings = group(RenderSettings)

    def check(self, load: Callable[[str], type]) -> Iterator[Problem]:
        yield from self.render.check()
        for name in self.middlewares:
            try:
                _middleware(name, load)
            except Exception as error:
                yield Problem(f"{_MIDDLEWARES}: {error}", key=_MIDDLEWARES)
        for scheme in self.schemes.schemes:
            try:
                # The web's client too, so that it is loaded once and not in every worker.
                if scheme in WEB or not self.schemes.is_stock(scheme):
                    self.schemes.protocol_class(scheme, load)
            except Exception as error:
                own = self.schemes.own_class(scheme)
                key = f"{scheme}.protocol.implementation" if own else "protocols"
                yield Problem(f"{key}: {error}", key=key)


def _middleware(name: str, load: Callable[[str], type]) -> Middleware:
    chosen = load(name)
    if not issubclass(chosen, Middleware):
        raise TypeError(f"{name} does not extend crawlkit.Middleware.")
    return chosen()


class ProtocolStack:
    def __init__(
        self, settings: StackSettings, surroundings: Surroundings, load: Callable[[str], type]
    ) -> None:
        self.schemes = frozenset(settings.schemes.schemes)
        self._class_for = functools.partial(settings.schemes.protocol_class, load=load)
        self._surroundings = surroundings
        self._middlewares = [_middleware(name, load) for name in settings.middlewares]
        self._by_class: dict[type[Protocol], Protocol] = {}
        self._by_scheme: dict[str, Protocol] = {}
        self._renderer = None
        if settings.render.enabled:
            from crawlkit.rendering.renderer import Renderer  # Playwright is an extra.

            self._renderer = Renderer(settings.render, surroundings, self._send)

    def protocol_for(self, url: str) -> Protocol | None:
        scheme = url.partition(":")[0]
        if scheme not in self._by_scheme and scheme in self.schemes:
            chosen = self._class_for(scheme)
            if chosen not in self._by_class:  # http and https share their cookies and their pool.
                self._by_class[chosen] = chosen(self._surroundings)
            self._by_scheme[scheme] = self._by_class[chosen]
        return self._by_scheme.get(scheme)

    async def fetch(self, request: Request) -> Page:
        """The scheme must be one of `schemes`."""
        return await self._through(0, request)

    async def close(self) -> None:
        if self._renderer:
            await self._renderer.close()
        for protocol in self._by_class.values():
            await protocol.close()

    async def _send(self, request: Request) -> Page:
        if (protocol := self.protocol_for(request.url)) is None:
            raise FetchError("unsupported scheme", sent=False, lasting=True)
        return await protocol.fetch(request)

    async def _through(self, depth: int, request: Request) -> Page:
        if depth == len(self._middlewares):
            if self._renderer and request.url.startswith(("http:", "https:")):
                return await self._renderer.fetch(request)
            return await self._send(request)
        middleware = self._middlewares[depth]
        sent = await _result(middleware.request, (Request, Page), request)
        if isinstance(sent, Page):
            return sent
        # The delay and robots.txt were looked up for this host and path.
        if sent.url.partition("?")[0] != request.url.partition("?")[0]:
            raise ValueError(f"{type(middleware).__name__} may change only the query of a URL")
        page: Page = await _result(
            middleware.response, (Page,), sent, await self._through(depth + 1, sent)
        )
        return page


async def _result(method: Callable[..., Any], kinds: tuple[type, ...], *args: object) -> Any:
    result = method(*args)
    result = await result if inspect.isawaitable(result) else result
    if not isinstance(result, kinds):
        raise TypeError(f"{method.__qualname__} must return a {kinds[0].__name__}, not {result!r}")
    return result
