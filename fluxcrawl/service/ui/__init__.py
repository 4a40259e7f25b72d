"""The web UI and the API's reference page: static files that call the REST API."""

import hashlib
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response

_FOLDER = Path(__file__).with_name("static")
_PAGES = {"index.html": "/", "docs.html": "/docs"}
# Not `mimetypes`, which asks the machine: a browser refuses a module of the wrong type.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    "base-uri 'none'",
    "form-action 'none'",  # So a key cannot end up in a URL, even if a script fails to load.
    "frame-ancestors 'none'",
    # With these two, the browser refuses every way of turning a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cache-Control": "no-cache",  # Modules of two versions must not meet after an upgrade.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",  # A link to a crawled host is no reason to look it up.
    "X-Frame-Options": "DENY",
}


def mount(app: FastAPI) -> None:
    """Each file gets a route of its own, so no path from a request reaches the disk."""
    for file in sorted(_FOLDER.rglob("*")):
        if file.suffix in _MEDIA_TYPES:
            name = file.relative_to(_FOLDER).as_posix()
            app.add_route(_PAGES.get(name, f"/static/{name}"), _serving(file), ["GET"])


def _serving(file: Path) -> Callable[[Request], Awaitable[Response]]:
    body = file.read_bytes()
    tag = f'"{hashlib.sha256(body).hexdigest()[:20]}"'
    headers = _HEADERS | {"ETag": tag}

    async def serve(request: Request) -> Response:
        if tag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type=_MEDIA_TYPES[file.suffix])

    return serve
