"""Runs heavy work in other processes, where it holds no lock of ours and can be cut off."""

import asyncio
import contextlib
import inspect
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any, BinaryIO, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

QUEUE_S = 20
IDLE_S = 300


class BusyError(Exception):
    """Every process stayed taken for as long as a caller should wait."""


class ProcessPoolError(Exception):
    """The process ended in the middle of its work, or its exception could not be sent."""


class ProcessPool:
    """Up to `size` processes, started when needed. Work, results and exceptions are pickled."""

    def __init__(self, size: int, *, niceness: int = 0) -> None:
        self._slots = asyncio.Semaphore(size)
        self._niceness = niceness
        self._idle: dict[asyncio.subprocess.Process, asyncio.TimerHandle] = {}
        self._all: set[asyncio.subprocess.Process] = set()

    async def close(self) -> None:
        processes = list(self._all)
        for process in processes:
            self._end(process)
        for process in processes:
            await process.communicate()

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        result: T
        [result] = [item async for item in self._results(work, args, kwargs)]
        return result

    def stream(
        self, work: Callable[P, Iterator[T]], *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[T]:
        """What a generator yields. It runs ahead by no more than a pipe holds. Close it."""
        return self._results(work, args, kwargs)

    async def _results(self, *call: Any) -> AsyncGenerator[Any]:
        try:
            await asyncio.wait_for(self._slots.acquire(), QUEUE_S)
        except TimeoutError:
            raise BusyError("The service is busy with other calls of this kind.") from None
        process, kind = None, "item"
        try:
            process = await self._take()
            assert process.stdin
            process.stdin.write(_frame(call))
            while True:
                kind, value = await _receive(process)
                if kind == "end":
                    return
                if kind == "error":
                    raise value
                yield value
        finally:
            self._slots.release()
            if process and kind == "item":  # It is still at work, for nobody.
                self._end(process)
            elif process:
                loop = asyncio.get_running_loop()
                self._idle[process] = loop.call_later(IDLE_S, self._end, process)

    async def _take(self) -> asyncio.subprocess.Process:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.returncode is None:
                return process
            self._all.discard(process)
        start = f"from {__name__} import serve; serve({self._niceness})"
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", start),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._all.add(process)
        return process

    def _end(self, process: asyncio.subprocess.Process) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        self._all.discard(process)
        # Unlike `kill`, this also closes the pipes, which would stay open while they hold data.
        process._transport.close()  # type: ignore[attr-defined]


def _frame(value: object) -> bytes:
    data = pickle.dumps(value)
    return len(data).to_bytes(8) + data


async def _receive(process: asyncio.subprocess.Process) -> Any:
    assert process.stdout
    try:
        size = int.from_bytes(await process.stdout.readexactly(8))
        return pickle.loads(await process.stdout.readexactly(size))
    except asyncio.IncompleteReadError:
        raise ProcessPoolError("the process that did the work has died") from None


def serve(niceness: int) -> None:
    """The life of a process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to the whole group.
    threading.Thread(target=_follow_parent, args=[os.getppid()], daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(niceness)
    with contextlib.suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # A user's component may print.
        while size := int.from_bytes(sys.stdin.buffer.read(8)):
            _answer(sys.stdin.buffer.read(size), answers)


def _answer(call: bytes, answers: BinaryIO) -> None:
    def send(kind: str, value: object = None) -> None:
        answers.write(_frame((kind, value)))
        answers.flush()

    try:
        work, args, kwargs = pickle.loads(call)
        result = work(*args, **kwargs)
        for item in result if inspect.isgenerator(result) else [result]:
            send("item", item)
    except Exception as error:
        error.add_note(traceback.format_exc())
        send("error", _portable(error))
    else:
        send("end")


def _portable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return ProcessPoolError(f"{type(error).__name__}: {error}")
    return error


def _follow_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)
