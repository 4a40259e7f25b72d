"""Takes a request through the middlewares to its scheme's protocol, and the response back."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from crawlkit.callbacks.settings import CallbackSettings
from crawlkit.metadata import LOGIN
from crawlkit.protocols.base import Protocol, Request, Surroundings
from crawlkit.protocols.browser.settings import RenderSettings
from crawlkit.protocols.http.cookies import without_cookie_values
from crawlkit.protocols.http.credentials import CredentialSettings, is_secret_name
from crawlkit.protocols.http.proxies import ProxySettings
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.rendered import sources_without_secrets
from crawlkit.protocols.schemes import WEB, SchemeSettings
from crawlkit.records import Page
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
    credentials: CredentialSettings = group(CredentialSettings)
    proxy: ProxySettings = group(ProxySettings)
    callbacks: CallbackSettings = group(CallbackSettings)

    def check(self, load: Callable[[str], type]) -> Iterator[Problem]:
        yield from self.render.check()
        yield from self.schemes.check()
        yield from self.proxy.check()
        yield from self.credentials.check()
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
    """The middlewares, the renderer and the protocols that a request passes through."""

    def __init__(
        self, settings: StackSettings, surroundings: Surroundings, load: Callable[[str], type]
    ) -> None:
        self.schemes = frozenset(settings.schemes.schemes)
        self._class_for = functools.partial(settings.schemes.protocol_class, load=load)
        self.surroundings = surroundings
        self.before_sending: Callable[[Request], None] | None = None
        """Sees every request, a browser's too, and may raise to keep it from being sent."""
        self._is_logged_in = settings.credentials.has_credentials
        self._has_form_login, self._has_functions = False, bool(settings.callbacks.entry)
        self._middlewares = [_middleware(name, load) for name in settings.middlewares]
        self._by_class: dict[type[Protocol], Protocol] = {}
        self._by_scheme: dict[str, Protocol] = {}
        self._users_protocols = {
            self._class_for(scheme) for scheme in self.schemes if settings.schemes.own_class(scheme)
        }
        self._renderer = None
        if settings.render.enabled:
            from crawlkit.protocols.browser.renderer import Renderer  # Playwright is an extra.

            self._renderer = Renderer(
                settings.render, surroundings, self._send, self._script_cookies
            )

    def protocol_for(self, url: str) -> Protocol | None:
        scheme = url.partition(":")[0]
        if scheme not in self._by_scheme and scheme in self.schemes:
            chosen = self._class_for(scheme)
            if chosen not in self._by_class:  # http and https share their cookies and their pool.
                self._by_class[chosen] = chosen(self.surroundings)
            self._by_scheme[scheme] = self._by_class[chosen]
        return self._by_scheme.get(scheme)

    async def fetch(self, request: Request) -> Page:
        """The scheme must be one of `schemes`."""
        page = await self._through(0, request, request.url)
        self._has_form_login |= LOGIN in request.metadata
        # Only now, since a middleware may keep cookies of its own.
        if self._is_logged_in or self._has_form_login:
            # A user's function may have to repeat that cookie in a header.
            headers = without_cookie_values(page.headers, keep_csrf=not self._is_logged_in)
            return page.replace(headers=headers, sources=sources_without_secrets(page))
        if self._has_functions and page.header("set-cookie"):
            # Many sites keep the id that came with the form's page as that of the session.
            return page.replace(headers=without_cookie_values(page.headers, keep_csrf=True))
        return page

    def has_session(self, url: str) -> bool:
        return bool((protocol := self.protocol_for(url)) and protocol.has_session(url))

    def end_session(self, url: str) -> None:
        if protocol := self.protocol_for(url):
            protocol.end_session(url)

    async def close(self) -> None:
        if self._renderer:
            await self._renderer.close()
        for protocol in self._by_class.values():
            await protocol.close()
        self.surroundings.cookies.close()

    def _script_cookies(self, url: str) -> list[str]:
        protocol = self.protocol_for(url)
        return protocol.script_cookies(url) if protocol else []

    async def _send(self, request: Request) -> Page:
        if (protocol := self.protocol_for(request.url)) is None:
            raise FetchError("unsupported scheme", sent=False, lasting=True)
        if self.before_sending:
            self.before_sending(request)
        page = await protocol.fetch(request)
        if type(protocol) in self._users_protocols:
            page = _checked(protocol.fetch, (Page,), page)
        return page

    async def _through(self, depth: int, request: Request, url: str) -> Page:
        """`url` is without what a middleware adds to the query, which may be secret."""
        if depth == len(self._middlewares):
            if self._renderer and request.url.startswith(("http:", "https:")):
                return await self._renderer.fetch(request, url)
            return await self._send(request)
        middleware = self._middlewares[depth]
        sent = await _result(middleware.request, (Request, Page), request)
        if isinstance(sent, Page):
            return sent
        # The delay and robots.txt were looked up for this host and path.
        if sent.url.partition("?")[0] != request.url.partition("?")[0]:
            raise ValueError(f"{type(middleware).__name__} may change only the query of a URL")
        self._is_logged_in |= any(map(is_secret_name, sent.headers))
        page: Page = await _result(
            middleware.response, (Page,), sent, await self._through(depth + 1, sent, url)
        )
        return page


async def _result(method: Callable[..., Any], kinds: tuple[type, ...], *args: object) -> Any:
    result = method(*args)
    return _checked(method, kinds, await result if inspect.isawaitable(result) else result)


def _checked(method: Callable[..., Any], kinds: tuple[type, ...], result: Any) -> Any:
    """What a user's code returned, with headers in our form. A wrong field fails only this URL."""
    name = method.__qualname__
    if not isinstance(result, kinds):
        raise TypeError(f"{name} must return a {kinds[0].__name__}, not {result!r}")
    assert isinstance(result, Page | Request)
    values = {}
    for field in _fields(type(result)):
        value = getattr(result, field.name)
        if field.name == "headers" and isinstance(value, Mapping):
            value = list(value.items()) if isinstance(result, Page) else dict(value)
        elif field.name == "headers" and isinstance(result, Request) and isinstance(value, list):
            value = dict(value)
        try:
            values[field.name] = msgspec.convert(value, field.type, builtin_types=[bytes])
        except msgspec.ValidationError as error:
            raise TypeError(f"{name} returned bad {field.name}: {error}") from None
    return result.replace(**values)


@functools.cache
def _fields(kind: type[msgspec.Struct]) -> list[msgspec.structs.FieldInfo]:
    callbacks = "withdrawn", "new_body"
    return [field for field in msgspec.structs.fields(kind) if field.name not in callbacks]
