import asyncio
import contextlib
import itertools
import os

import pytest

from fluxcrawl.service.jobs.process_pool import ProcessPool, ProcessPoolError


def endless():
    yield from itertools.repeat(os.getpid())


def fail_oddly():
    raise ValueError("it cannot be pickled", lambda: None)


def test_a_process_is_reused_unless_it_died_or_was_left_at_work():
    async def run():
        async with contextlib.AsyncExitStack() as stack:
            pool = ProcessPool(1)
            stack.push_async_callback(pool.close)
            first = await pool.run(os.getpid)
            with pytest.raises(ValueError, match="invalid literal"):
                await pool.run(int, "x")
            with pytest.raises(ProcessPoolError, match="cannot be pickled"):
                await pool.run(fail_oddly)
            async with contextlib.aclosing(pool.stream(endless)) as stream:
                assert await anext(stream) == first != os.getpid()
            assert await pool.run(os.getpid) != first
            with pytest.raises(ProcessLookupError):
                os.kill(first, 0)
            with pytest.raises(ProcessPoolError):
                await pool.run(os._exit, 1)
            assert await pool.run(abs, -1) == 1

    asyncio.run(run())


def test_niceness_is_added_once_and_closing_ends_the_work_under_way():
    async def run():
        pool = ProcessPool(1, niceness=1)
        expected = min(os.nice(0) + 1, 19)
        assert [await pool.run(os.nice, 0) for _ in range(2)] == [expected] * 2
        stream = pool.stream(endless)
        pid = await anext(stream)
        await pool.close()
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
        with pytest.raises(ProcessPoolError, match="has died"):
            await anext(stream)

    asyncio.run(run())
