"""Runs slow work in child processes, where it never blocks the API and can be cancelled."""

import asyncio
import contextlib
import functools
import inspect
import os
import pickle
import traceback
from collections.abc import AsyncGenerator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from crawlkit.child_process import ChildError, ChildProcess

P = ParamSpec("P")
T = TypeVar("T")

QUEUE_S = 20
IDLE_S = 300


class BusyError(Exception):
    """Every process stayed taken for as long as a caller should wait."""


class ProcessPoolError(Exception):
    """The process ended in the middle of its work, or its exception could not be sent."""


class _PooledProcess:
    """A child process, and the thread that waits for it in place of the event loop."""

    def __init__(self) -> None:
        self.child = ChildProcess()
        self._thread = ThreadPoolExecutor(1, "process-pool")
        self._has_ended = False

    async def off_loop(self, method: Callable[..., T], *arguments: Any) -> T:
        if not self._has_ended:
            with contextlib.suppress(ChildError):
                return await asyncio.wrap_future(self._thread.submit(method, *arguments))
        raise ProcessPoolError("the process that did the work has died")

    def end(self) -> asyncio.Future[None]:
        """Kills the child, which also frees the thread. The future is done once both are gone."""
        self._has_ended = True
        self.child.kill()
        closed = asyncio.wrap_future(self._thread.submit(self.child.close))
        self._thread.shutdown(wait=False)
        return closed


class ProcessPool:
    """Up to `size` processes, started when needed. Work, results and exceptions are pickled."""

    def __init__(self, size: int, *, niceness: int = 0) -> None:
        self._slots = asyncio.Semaphore(size)
        self._niceness = niceness
        self._idle: dict[_PooledProcess, asyncio.TimerHandle] = {}
        self._all: set[_PooledProcess] = set()
        self._ending: set[asyncio.Future[None]] = set()

    async def close(self) -> None:
        for process in list(self._all):
            self._end(process)
        await asyncio.gather(*self._ending)

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        result: T
        [result] = [item async for item in self._results(work, args, kwargs)]
        return result

    def stream(
        self, work: Callable[P, Iterator[T]], *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[T]:
        """The values that a generator yields. Close the stream if you stop reading early.

        The generator runs ahead by no more than a pipe holds.
        """
        return self._results(work, args, kwargs)

    async def _results(self, *call: Any) -> AsyncGenerator[Any]:
        try:
            await asyncio.wait_for(self._slots.acquire(), QUEUE_S)
        except TimeoutError:
            raise BusyError("The service is busy with other calls of this kind.") from None
        process, kind = None, "item"
        try:
            process = self._take()
            await process.off_loop(process.child.send, _answers, pickle.dumps(call), self._niceness)
            while True:
                kind, value = pickle.loads(await process.off_loop(process.child.receive))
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

    def _take(self) -> _PooledProcess:
        while self._idle:
            process, timer = self._idle.popitem()
            timer.cancel()
            if process.child.is_alive:
                return process
            self._end(process)
        self._all.add(process := _PooledProcess())
        return process

    def _end(self, process: _PooledProcess) -> None:
        if timer := self._idle.pop(process, None):
            timer.cancel()
        if process in self._all:
            self._all.remove(process)
            self._ending.add(ending := process.end())
            ending.add_done_callback(self._ending.discard)


def _answers(call: bytes, niceness: int) -> Iterator[bytes]:
    """Runs in the child. It does its own pickling, so that an error in that is reported too."""
    _lower_priority(niceness)
    try:
        work, args, kwargs = pickle.loads(call)
        result = work(*args, **kwargs)
        for item in result if inspect.isgenerator(result) else [result]:
            yield pickle.dumps(("item", item))
    except Exception as error:
        error.add_note(traceback.format_exc())
        yield pickle.dumps(("error", _portable(error)))
    else:
        yield pickle.dumps(("end", None))


@functools.cache  # Each call of `nice` would lower it further.
def _lower_priority(niceness: int) -> None:
    if hasattr(os, "nice"):
        os.nice(niceness)


def _portable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return ProcessPoolError(f"{type(error).__name__}: {error}")
    return error
