"""`fluxcrawl.crawl` and its async twin, which run the command `crawl` in a process of its own.

So the caller's signals, logging and event loop stay as they are, in a script or in a notebook.
"""

import asyncio
import base64
import functools
import inspect
import io
import marshal
import os
import pickle
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import CodeType, EllipsisType
from typing import TYPE_CHECKING, Any, Literal

from crawlkit.callbacks import functions
from crawlkit.callbacks.settings import CODE_KEY, KEY
from fluxcrawl.api.command_process import CommandProcess
from fluxcrawl.api.overrides import overrides_of
from fluxcrawl.errors import UsageError

if TYPE_CHECKING:
    from crawlkit.callbacks.page import WebPage
    from fluxcrawl.api.reading import Crawl

Seeds = str | os.PathLike[str] | Iterable[str]
Scope = Literal["host", "domain", "prefix", "any"]
Limit = int | EllipsisType | None
"""None lifts a limit, and `...` leaves it as the folder remembers it."""

MAX_CODE_BYTES = 9_000_000
"""A setting holds little more."""


def crawl(
    seeds: Seeds = (),
    out: str | os.PathLike[str] = "crawl",
    *,
    scope: Scope | None = None,
    depth: Limit = ...,
    max_pages: Limit = ...,
    parse: "Callable[[WebPage], Any] | None" = None,
    config: Mapping[str, Any] | None = None,
) -> "Crawl":
    """Crawl into the folder `out` until done, and open it. The same call resumes.

    `seeds` is a URL, several, or the `Path` of a seed file. `parse` is called with each seed's
    page, and `config` takes any setting. Ctrl-C stops the crawl once the work in flight is safe.
    """
    with CommandProcess(_command(seeds, out, scope, depth, max_pages, parse, config)) as process:
        try:
            process.wait()
        except KeyboardInterrupt:
            process.stop()
            process.wait()
            raise
    return _opened(out)


async def crawl_async(
    seeds: Seeds = (),
    out: str | os.PathLike[str] = "crawl",
    *,
    scope: Scope | None = None,
    depth: Limit = ...,
    max_pages: Limit = ...,
    parse: "Callable[[WebPage], Any] | None" = None,
    config: Mapping[str, Any] | None = None,
) -> "Crawl":
    """As `crawl`. Cancelling it stops the crawl once the work in flight is safe."""
    with CommandProcess(_command(seeds, out, scope, depth, max_pages, parse, config)) as process:
        try:
            await process.wait_async()
        except asyncio.CancelledError:
            process.stop()
            await process.wait_async()
            raise
    return await asyncio.to_thread(_opened, out)


def _opened(out: str | os.PathLike[str]) -> "Crawl":
    from fluxcrawl.api import reading

    return reading.open(Path(out).expanduser())


def _command(
    seeds: Seeds,
    out: str | os.PathLike[str],
    scope: Scope | None,
    depth: Limit,
    max_pages: Limit,
    parse: object,
    config: Mapping[str, Any] | None,
) -> list[str]:
    if functions.Loading.is_under_way:
        raise UsageError('call fluxcrawl.crawl only under `if __name__ == "__main__":`.')
    settings = dict(config or {})
    limits = {"crawl.max.depth": depth, "crawl.max.pages": max_pages}
    for key, value in {"crawl.scope": scope or ..., **limits}.items():
        if value is not ... and not (value is None and key in settings):
            settings[key] = value
    command = ["crawl", f"--out={Path(out).expanduser()}"]
    if parse is not None:
        settings[KEY], code = _located(parse)
        command += ["-c", f"{CODE_KEY}={code}"] if code else []  # PyYAML writes megabytes slowly.
    for override in overrides_of(settings):
        command += "-c", override
    if isinstance(seeds, os.PathLike):
        return [*command, f"--seeds={os.fspath(seeds)}"]
    urls = [seeds] if isinstance(seeds, str) else list(seeds)
    for url in urls:
        if not isinstance(url, str) or url.startswith("-"):
            raise UsageError(f"the seed {url!r:.200} is not a URL.")
    return [*command, *urls]


def _located(parse: Any) -> tuple[str, str | None]:
    """Where the command can find the function again, and the function as it is now."""
    if problem := functions.unsuitable(parse):
        raise UsageError(f"`parse` {problem}.")
    scope, name = inspect.unwrap(parse).__globals__, parse.__name__
    place = functions.NO_FILE
    if scope.get(name) is parse and str(scope.get("__file__")).endswith(".py"):
        in_package = scope.get("__package__")
        place = scope["__spec__"].name if in_package else str(Path(scope["__file__"]).absolute())
    try:
        code = base64.b64encode(zlib.compress(_pickled(parse))).decode()
        if len(code) > MAX_CODE_BYTES:
            raise pickle.PicklingError(f"its variables take {len(code) >> 20} MB when packed")
    except (pickle.PicklingError, TypeError) as error:
        if place != functions.NO_FILE:  # Each worker can make its own, by importing the file.
            return f"{place}:{name}", None
        raise UsageError(
            f"{name} uses something that cannot be sent to the crawl's workers: {error}. "
            "Make that inside the function, or move both to a file."
        ) from None
    return f"{place}:{name}", code


def _pickled(function: object) -> bytes:
    import cloudpickle

    reducers = {
        # cloudpickle's own way with code forgets the file, which an error message must name.
        CodeType: lambda code: (marshal.loads, (marshal.dumps(code),)),
        type(functools.cache(len)): _reduce_cached,
    }
    table = {"dispatch_table": cloudpickle.Pickler.dispatch_table.new_child(reducers)}
    type("Pickler", (cloudpickle.Pickler,), table)(buffer := io.BytesIO()).dump(function)
    return buffer.getvalue()


def _reduce_cached(function: Any) -> Any:
    """A cached function is pickled by its name, which no worker finds in a script or a notebook."""
    if function.__module__ != "__main__" and "<locals>" not in function.__qualname__:
        return function.__reduce__()
    return functions.cached, (function.__wrapped__, function.cache_parameters())
