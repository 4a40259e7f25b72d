"""`fluxcrawl.crawl` and its async twin, which run the command `crawl` in a process of its own.

So the caller's signals, logging and event loop stay as they are, in a script or in a notebook.
"""

import asyncio
import base64
import inspect
import io
import marshal
import os
import pickle
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import CodeType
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


def crawl(
    seeds: Seeds = (),
    out: str | os.PathLike[str] = "crawl",
    *,
    scope: Scope | None = None,
    depth: int | None = None,
    max_pages: int | None = None,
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
    depth: int | None = None,
    max_pages: int | None = None,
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
    depth: int | None,
    max_pages: int | None,
    parse: object,
    config: Mapping[str, Any] | None,
) -> list[str]:
    if functions.Loading.is_under_way:
        raise UsageError('call fluxcrawl.crawl only under `if __name__ == "__main__":`.')
    named = {"crawl.scope": scope, "crawl.max.depth": depth, "crawl.max.pages": max_pages}
    settings = {
        **(config or {}),
        **{key: value for key, value in named.items() if value is not None},
    }
    if parse is not None:
        settings |= _function_settings(parse)
    command = ["crawl", f"--out={Path(out).expanduser()}"]
    for override in overrides_of(settings):
        command += "-c", override
    if isinstance(seeds, os.PathLike):
        return [*command, f"--seeds={os.fspath(seeds)}"]
    urls = [seeds] if isinstance(seeds, str) else list(seeds)
    for url in urls:
        if not isinstance(url, str) or url.startswith("-"):
            raise UsageError(f"the seed {url!r:.200} is not a URL.")
    return [*command, *urls]


def _function_settings(parse: Any) -> dict[str, str]:
    """Where the command can find the function again, and the function as it is now."""
    if problem := functions.unsuitable(parse):
        raise UsageError(f"`parse` {problem}.")
    scope, name = inspect.unwrap(parse).__globals__, parse.__name__
    place = functions.NO_FILE
    if scope.get(name) is parse and str(scope.get("__file__")).endswith(".py"):
        in_package = scope.get("__package__")
        place = scope["__spec__"].name if in_package else str(Path(scope["__file__"]).absolute())
    try:
        code = base64.b64encode(_pickled(parse)).decode()
    except (pickle.PicklingError, TypeError) as error:
        if place != functions.NO_FILE:  # Each worker can make its own, by importing the file.
            return {KEY: f"{place}:{name}"}
        raise UsageError(
            f"{name} uses something that cannot be sent to the crawl's workers: {error}. "
            "Make that inside the function, or move both to a file."
        ) from None
    return {KEY: f"{place}:{name}", CODE_KEY: code}


def _pickled(function: object) -> bytes:
    import cloudpickle

    # cloudpickle's own way with code forgets the file, which an error message must name.
    code = {CodeType: lambda code: (marshal.loads, (marshal.dumps(code),))}
    table = {"dispatch_table": cloudpickle.Pickler.dispatch_table.new_child(code)}
    type("Pickler", (cloudpickle.Pickler,), table)(buffer := io.BytesIO()).dump(function)
    return buffer.getvalue()
