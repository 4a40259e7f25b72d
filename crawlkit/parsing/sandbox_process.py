"""A process that parses pages for its parent, and can be killed when one takes too long."""

import contextlib
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from crawlkit.parsing.reader import PageParser, ParseResult
from crawlkit.parsing.settings import ParserSettings
from crawlkit.records import Page

START_S = 60
PR_SET_PDEATHSIG = 1
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve()"


class ParserArguments(NamedTuple):
    """The arguments of a `PageParser`."""

    settings: ParserSettings
    folders: Sequence[Path]
    load_class: Callable[[str], type]


class ChildError(Exception):
    """The process has ended, and the message says how."""


class TooSlowError(ChildError):
    pass


class StartError(Exception):
    """The process did not get as far as any page."""


class ParserProcess:
    """Linux ends the process with the thread that made this, so use both from one thread."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, str(os.getpid()), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each would reserve memory.
            start_new_session=True,  # Out of reach of Ctrl-C, and in a group with what it starts.
        )
        assert self._process.stdin and self._process.stdout
        self._requests: IO[bytes] = self._process.stdin
        self._answers: IO[bytes] = self._process.stdout
        self._arguments: ParserArguments | None = None

    def parse(self, arguments: ParserArguments, page: Page, limit_s: float) -> ParseResult:
        if arguments is not self._arguments:
            try:
                self._ask(arguments, START_S)
            except ChildError as error:
                raise StartError(f"a parser process could not start: {error}") from None
            self._arguments = arguments
        parsed: ParseResult = self._ask(page, limit_s)
        if document := parsed.document:
            parsed.document = document.replace(content=page.content, digest=document.digest)
        return parsed

    def kill(self) -> None:
        """From any thread."""
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                if sys.platform == "win32":
                    self._process.kill()
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._answers.close()
        with contextlib.suppress(OSError):
            self._requests.close()

    def _ask(self, request: ParserArguments | Page, limit_s: float) -> Any:
        overdue = threading.Event()

        def give_up() -> None:
            overdue.set()
            self.kill()

        timer = threading.Timer(limit_s, give_up)
        timer.start()
        try:
            pickle.dump(request, self._requests)
            self._requests.flush()
            return pickle.load(self._answers)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.close()
            if overdue.is_set():
                raise TooSlowError(f"no result within {limit_s:g} s") from None
            code = self._process.returncode
            raise ChildError(
                (code < 0 and signal.strsignal(-code)) or f"exit code {code}"
            ) from None
        finally:
            timer.cancel()


def serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager signals every process.
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != int(sys.argv[1]):
            return
    # A parser that prints or reads must not touch the conversation.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.getLogger("crawlkit").setLevel(logging.ERROR)  # The parent has given any warning.
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            request, parsed = pickle.load(requests), None
            if isinstance(request, ParserArguments):
                reader = PageParser(*request)
                reader.warm_up()
                _limit_memory(request.settings.sandbox.memory_mb << 20)
            elif document := (parsed := reader.parse(request)).document:
                parsed.document = document.replace(content=b"", digest=document.digest)
            pickle.dump(parsed, answers)
            answers.flush()


def _limit_memory(size: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(ValueError):  # The system's own limit is lower.
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            resource.setrlimit(resource.RLIMIT_DATA, (size, hard))
