"""What a topology does on any runtime."""

from collections import Counter

import pytest

from tests.topology.conftest import part, stream
from topology.groupings import stable_task


def test_groupings_and_named_streams(runtime):
    readers = {
        "shuffle": stream("numbers", "shuffle", "SHUFFLE"),
        "near": stream("numbers", "near", "LOCAL_OR_SHUFFLE"),
        "none": stream("numbers", "none", "NONE"),
        "fields": stream("numbers", "fields", "FIELDS", args=["key"]),
        "all": stream("numbers", "all", "ALL"),
        "global": stream("numbers", "global", "GLOBAL"),
        "custom": stream(
            "numbers", "custom", "CUSTOM", customClass={"className": "parts.FirstAndLast"}
        ),
        "direct": stream("split", "direct", "DIRECT", streamId="direct"),
        "even": stream("split", "even"),
        "odd": stream("split", "odd", streamId="odd"),
        "remarks": stream("split", "remarks", streamId="remarks"),
    }
    runtime.run(
        [part("numbers", "Numbers", 30, tasks=2)],
        [part("split", "Splitter", tasks=2), *(part(name, "Sink", tasks=3) for name in readers)],
        [stream("numbers", "split"), *readers.values()],
    )

    def placed(name):
        return sorted((event["n"], event["task"]) for event in runtime.events(name, "got"))

    numbers = list(range(60))
    assert runtime.numbers("numbers", "ack") == numbers
    for name in ("shuffle", "near", "none", "remarks"):
        assert runtime.numbers(name, "got") == numbers
    assert Counter(task for _, task in placed("shuffle")) == {0: 20, 1: 20, 2: 20}
    # Each process that sent them, and this one too, agrees on where a key belongs.
    assert placed("fields") == [(n, stable_task(f"key{n % 10}", 3)) for n in numbers]
    assert len({task for _, task in placed("fields")}) > 1
    assert placed("all") == [(n, task) for n in numbers for task in range(3)]
    assert placed("global") == [(n, 0) for n in numbers]
    assert placed("custom") == [(n, task) for n in numbers[1::2] for task in (0, 2)]
    assert placed("direct") == [(n, n % 3) for n in numbers]
    assert runtime.numbers("even", "got") == numbers[::2]
    assert runtime.numbers("odd", "got") == numbers[1::2]
    assert {event["kind"] for event in runtime.events("remarks", "got")} == {"Remark"}
    assert len({event["pid"] for event in runtime.events("all", "got")}) == 2
    assert sorted(event["task"] for event in runtime.events("all", "closed")) == [0, 1, 2]


def test_kinds_of_bolt_cycles_and_the_pending_limit(runtime):
    runtime.run(
        [part("numbers", "Numbers", 20)],
        [
            part("relay", "Relay", tasks=2),
            part("coroutine", "Coroutine"),
            part("twice", "Twice", tasks=2),
            part("loop", "Loop", tasks=2),
        ],
        [
            stream("numbers", "relay"),
            stream("relay", "coroutine"),
            stream("coroutine", "twice"),
            stream("twice", "loop"),
            stream("loop", "loop"),
        ],
        {"topology.max.spout.pending": 6},
    )
    acked_at = {event["n"]: event["time"] for event in runtime.events("numbers", "ack")}
    assert runtime.numbers("numbers", "ack") == list(range(20))
    assert Counter(runtime.numbers("loop", "got")) == dict.fromkeys(range(20), 2 * 20)
    assert all(event["time"] < acked_at[event["n"]] for event in runtime.events("loop", "got"))
    assert max(event["pending"] for event in runtime.events("numbers", "emit")) == 6
    assert max(event["inside"] for event in runtime.events("coroutine", "got")) == 4


def test_ticks_emit_and_do_not_keep_a_topology_alive(runtime):
    running = runtime.start(
        [part("numbers", "UntilGate", 0)],
        [part("ticker", "Ticker"), part("sink", "Sink", tasks=2)],
        [stream("numbers", "ticker"), stream("ticker", "sink")],
    )
    assert {event["n"] for event in runtime.wait_for("sink", "got", 3)} == {3}
    runtime.open_gate()
    running.finish()


def test_a_spout_hears_how_each_tree_ended(runtime):
    log = runtime.run(
        [part("numbers", "Numbers", 5), part("others", "Numbers", 3)]
        + [part(name, "Numbers", 1, 1, 2.0) for name in ("lost", "stuck")],
        [
            part("judge", "Judge", tasks=2),
            part("cancelled", "Cancelled"),
            part("forgetful", "Forgetful"),
            part("endless", "Endless"),
        ],
        [
            # Only the task in the other process, so that every verdict has to travel.
            stream("numbers", "judge", "CUSTOM", customClass={"className": "parts.Last"}),
            stream("others", "cancelled"),
            stream("lost", "forgetful"),
            stream("stuck", "endless"),
        ],
    )

    def failures(spout):
        return {
            event["n"]: (event["reason"], event["own_fault"])
            for event in runtime.events(spout, "fail")
        }

    assert failures("numbers") == {
        0: ("judge: ValueError: no good ?", True),
        1: ("judge: refused", True),
        2: ("judge: outage", False),
        3: ("judge: TypeError: emitted a Remark, which outputs does not declare", True),
    }
    notes = {event["n"]: event["note"] for event in runtime.events("numbers", "ack")}
    assert notes == {2: "fine 2 ?", 4: "fine 4 ?"}
    assert "bolt 'judge' failed on 0" in log
    assert failures("others") == {0: ("cancelled: cancelled", True)}
    assert runtime.numbers("others", "ack") == [1, 2]
    assert failures("lost") == {0: ("timed out", False)}
    assert failures("stuck")[0][0].startswith("endless: no result within")


def test_done_comes_last_and_asks_for_the_flush(runtime):
    runtime.run(
        [part("numbers", "Numbers", 20, tasks=2)],
        [
            part("relay", "Relay", tasks=3),
            part("store", "Store", tasks=3),
            part("done", "Done", tasks=3),
        ],
        [
            stream("numbers", "done"),
            stream("numbers", "relay"),
            stream("relay", "store", "ALL"),
        ],
        {"topology.max.spout.pending": 7},
        workers=3,
    )
    good = list(range(1, 40))
    done_at = {event["n"]: event["time"] for event in runtime.events("done", "done")}
    assert runtime.numbers("done", "done") == runtime.numbers("numbers", "ack") == good
    assert runtime.numbers("store", "stored") == sorted(good * 3)
    assert all(event["time"] < done_at[event["n"]] for event in runtime.events("store", "stored"))
    assert {event["note"] for event in runtime.events("numbers", "ack")} == {"done"}
    assert runtime.numbers("numbers", "fail") == [0]


@pytest.mark.parametrize("when", ["open", "process"])
def test_a_fatal_error_stops_the_topology_and_blames_no_tuple(runtime, when):
    log = runtime.run(
        [part("numbers", "Numbers", 3)],
        [part("fatal", "Fatal", when, tasks=2)],
        [stream("numbers", "fatal")],
        expect=1,
    )
    assert log.count("the disk is full") == 1
    assert "Traceback" not in log
    # On Kafka, one worker can fail to open before the other has begun to.
    assert runtime.events("numbers", "closed") or (when == "open" and runtime.runtime_config)
    assert not runtime.events("numbers", "ack")
    assert not any(event["own_fault"] for event in runtime.events("numbers", "fail"))
