"""Runs a command in a child process, shows what it says, and raises its error."""

import asyncio
import codecs
import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import Self

from crawlkit.child_process import OWN_GROUP, end_with_parent, python_calling
from fluxcrawl import cli
from fluxcrawl.api.overrides import in_pythons_words
from fluxcrawl.cli.logs import ERASE_LINE, console, is_terminal
from fluxcrawl.errors import CommandError, UsageError

_ERROR_FOLLOWS = "\0"
"""Logs escape control characters, so no crawled text can hold this."""
_ERASE_LINE_IN_NOTEBOOK = "\r" + " " * 80 + "\r"


class CommandProcess:
    """It ends with its `with` block, and with the thread that made it."""

    def __init__(self, argv: Sequence[str]) -> None:
        self._in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
        is_live = self._in_notebook or is_terminal()
        self._order = pickle.dumps((list(argv), is_live))
        self._process = subprocess.Popen(
            python_calling(__name__, serve.__name__),
            stdin=subprocess.PIPE,  # Arguments would show secrets to other users.
            stderr=subprocess.PIPE,
            **OWN_GROUP,  # Ctrl-C must reach it only once, since twice cuts the stop short.
        )
        self._error, self._was_stopped = "", False
        self._ended = threading.Event()
        threading.Thread(target=self._attend, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.wait()

    def wait(self) -> None:
        """Raises `UsageError` or `CommandError`, as the command's exit code says."""
        while not self._ended.wait(0.2):  # On Windows, Ctrl-C does not interrupt a wait.
            pass
        code = self._process.returncode
        if code and not self._was_stopped:
            cause = (code < 0 and signal.strsignal(-code)) or f"exit code {code}"
            message = self._error or f"the crawl broke off ({cause}). The same call resumes it."
            raise (UsageError if code == 2 else CommandError)(in_pythons_words(message))

    async def wait_async(self) -> None:
        await asyncio.to_thread(self.wait)

    def stop(self) -> None:
        self._was_stopped = True
        if sys.platform == "win32":  # There, `terminate` kills.
            with contextlib.suppress(OSError):  # Without a console, nothing gentler can be sent.
                self._process.send_signal(signal.CTRL_BREAK_EVENT)
                return
        self._process.terminate()

    def _attend(self) -> None:
        assert self._process.stdin and self._process.stderr
        with contextlib.suppress(OSError), self._process.stdin as orders:
            orders.write(self._order)
        decode, error = codecs.getincrementaldecoder("utf-8")("replace").decode, ""
        with self._process.stderr as said:
            while data := os.read(said.fileno(), 1 << 16):
                shown, mark, rest = (error + decode(data)).partition(_ERROR_FOLLOWS)
                error = mark + rest
                self._show(shown)
        with contextlib.suppress(ValueError):
            self._error = json.loads(error[1:].partition("\n")[0])
        self._process.wait()
        self._ended.set()

    def _show(self, text: str) -> None:
        if self._in_notebook:
            text = text.replace(ERASE_LINE, _ERASE_LINE_IN_NOTEBOOK)
        with contextlib.suppress(OSError, ValueError):  # The crawl must not wait for a reader.
            sys.stderr.write(text)
            sys.stderr.flush()


def serve() -> None:
    """The main function of the child."""
    end_with_parent()
    sys.stderr.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    argv, console.is_relayed_live = pickle.load(sys.stdin.buffer)
    console.reworded = in_pythons_words
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # Or `crawl` would look for seeds there.

    def hand_back(message: str) -> None:
        print(_ERROR_FOLLOWS + json.dumps(message), file=sys.stderr, flush=True)

    sys.exit(cli.main(argv, on_error=hand_back))
