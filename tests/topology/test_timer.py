import asyncio
import math
import time

from topology.runtime.timer import WakeupTimer


async def test_many_wakes_in_a_turn_are_one_call_and_a_nearer_time_replaces_a_farther():
    dues, calls = [time.time() + 3600, 0, math.inf], asyncio.Queue()

    def action():
        calls.put_nowait(len(dues))
        return dues.pop(0)

    timer = WakeupTimer(action, calls.put_nowait)
    for _ in range(3):
        timer.wake()
    assert (await calls.get(), calls.empty()) == (3, True)
    timer.wake()
    assert [await calls.get(), await calls.get()] == [2, 1]


async def test_an_error_is_reported_once_and_ends_it():
    errors = asyncio.Queue()
    timer = WakeupTimer(lambda: 1 / 0, errors.put_nowait)
    timer.wake()
    assert isinstance(await errors.get(), ZeroDivisionError)
    timer.wake()
    await asyncio.sleep(0)
    assert errors.empty()


async def test_it_goes_off_after_the_clock_has_stepped_back_and_been_put_right(monkeypatch):
    due, calls = time.time(), asyncio.Queue()

    def action():
        calls.put_nowait(None)
        return due

    timer = WakeupTimer(action, calls.put_nowait)
    with monkeypatch.context() as stepped:
        stepped.setattr(time, "time", lambda: due - 3600)
        timer.wake()
        await calls.get()
    await asyncio.wait_for(calls.get(), 10)
    timer.stop()
