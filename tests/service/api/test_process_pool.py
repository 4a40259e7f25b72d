import asyncio
import contextlib
import itertools
import os

import pytest

from fluxcrawl.service.process_pool import ErrandError, Errands


def endless():
    yield from itertools.repeat(os.getpid())


def fail_oddly():
    raise ValueError("it cannot be pickled", lambda: None)


def test_a_process_is_reused_unless_it_died_or_was_left_at_work():
    async def run():
        async with contextlib.AsyncExitStack() as stack:
            errands = Errands(1)
            stack.push_async_callback(errands.close)
            first = await errands.run(os.getpid)
            with pytest.raises(ValueError, match="invalid literal"):
                await errands.run(int, "x")
            with pytest.raises(ErrandError, match="cannot be pickled"):
                await errands.run(fail_oddly)
            async with contextlib.aclosing(errands.stream(endless)) as stream:
                assert await anext(stream) == first != os.getpid()
            assert await errands.run(os.getpid) != first
            with pytest.raises(ProcessLookupError):
                os.kill(first, 0)
            with pytest.raises(ErrandError):
                await errands.run(os._exit, 1)
            assert await errands.run(abs, -1) == 1

    asyncio.run(run())
