"""A child process that parses pages within limits of time and memory."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from crawlkit.child_process import ChildError, ChildProcess
from crawlkit.parsing.reader import PageParser, ParseResult
from crawlkit.parsing.settings import ParserSettings
from crawlkit.records import Page

START_S = 60


class ParserArguments(NamedTuple):
    """The arguments of a `PageParser`."""

    settings: ParserSettings
    folders: Sequence[Path]
    load_class: Callable[[str], type]


class StartError(Exception):
    """The process did not get as far as any page."""


class ParserProcess(ChildProcess):
    """Keeps a `PageParser` from page to page. Use it from the thread that made it."""

    def __init__(self) -> None:
        super().__init__({"OPENBLAS_NUM_THREADS": "1"})  # Each thread would reserve memory.
        self._arguments: ParserArguments | None = None

    def parse(self, arguments: ParserArguments, page: Page, limit_s: float) -> ParseResult:
        if arguments is not self._arguments:
            try:
                self.call(_set_up, arguments, limit_s=START_S)
            except ChildError as error:
                raise StartError(f"a parser process could not start: {error}") from None
            self._arguments = arguments
        parsed: ParseResult = self.call(_parse, page, limit_s=limit_s)
        if document := parsed.document:
            parsed.document = document.replace(content=page.content, digest=document.digest)
        return parsed


class _InChild:
    """What the child keeps between calls."""

    parser: PageParser


def _set_up(arguments: ParserArguments) -> Iterator[None]:
    logging.getLogger("crawlkit").setLevel(logging.ERROR)  # The parent has given any warning.
    _InChild.parser = PageParser(*arguments)
    _InChild.parser.warm_up()
    _limit_memory(arguments.settings.sandbox.memory_mb << 20)
    yield None


def _parse(page: Page) -> Iterator[ParseResult]:
    parsed = _InChild.parser.parse(page)
    if document := parsed.document:  # The parent still has the content.
        parsed.document = document.replace(content=b"", digest=document.digest)
    yield parsed


def _limit_memory(size: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(ValueError):  # The system's own limit is lower.
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            resource.setrlimit(resource.RLIMIT_DATA, (size, hard))
