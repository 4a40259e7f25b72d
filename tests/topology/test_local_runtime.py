"""Processes on one machine: spilling, supervision, signals and metrics."""

import os
import resource
import signal
import socket
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.command import free_port
from tests.topology.conftest import eventually, part, stream
from topology.runtime.bolt_tasks import WORTH_SPILLING_S, TupleCost

TO_LAST_TASK = {"kind": "CUSTOM", "customClass": {"className": "parts.Last"}}


@pytest.fixture(autouse=True)
def no_core_dumps():
    before = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (0, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_CORE, before)


def start_gated(local, count, config=(), **options):
    """Every tuple waits at the gate, in the worker that has no spout."""
    return local.start(
        [part("numbers", "Numbers", count)],
        [part("gate", "Gate", tasks=2)],
        [stream("numbers", "gate", **TO_LAST_TASK)],
        config,
        **options,
    )


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def scrape(port, name, **labels):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as response:
        families = text_string_to_metric_families(response.read().decode())
    samples = (sample for family in families for sample in family.samples)
    return sum(
        sample.value
        for sample in samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def test_only_a_saturated_bolt_spills_to_a_sibling(local):
    local.run(
        [part("numbers", "Numbers", 60), part("one", "Numbers", 1)],
        [part("slow", "Slow", tasks="workers"), part("idle", "Slow", tasks="workers")],
        [stream("numbers", "slow", "LOCAL_OR_SHUFFLE"), stream("one", "idle", "LOCAL_OR_SHUFFLE")],
        {"topology.max.spout.pending": 10},
    )
    assert local.numbers("slow", "got") == local.numbers("numbers", "ack") == list(range(60))
    assert len({event["pid"] for event in local.events("slow", "got")}) == 2
    assert [event["task"] for event in local.events("idle", "got")] == [0]


def test_a_cheap_bolt_is_not_taken_for_a_costly_one_after_a_stall():
    cheap, slow = TupleCost(), TupleCost()

    for took_s in ([0.00005] * 19 + [0.02]) * 10:
        cheap.add(took_s)
        assert cheap.usual_s < WORTH_SPILLING_S
    slow.add(0.02)
    slow.add(0.02)
    assert slow.usual_s > WORTH_SPILLING_S


def test_a_slow_bolts_results_move_on_while_it_has_a_backlog(local):
    local.run(
        [part("numbers", "Numbers", 40)],
        [part("slow", "Slow"), part("sink", "Sink")],
        [stream("numbers", "slow"), stream("slow", "sink")],
        workers=1,
    )
    assert local.events("numbers", "ack")[0]["time"] < local.events("slow", "got")[-1]["time"]
    assert [event["n"] for event in local.events("sink", "got")] == list(range(40))


def test_a_killed_worker_is_replaced_and_its_tuples_replay_unblamed(local):
    running = start_gated(local, 5, workers=3)
    victim = local.wait_for("gate", "got", 5)[0]["pid"]
    os.kill(victim, signal.SIGKILL)
    local.wait_for("gate", "got", 10)
    local.open_gate()
    assert "Worker 1 was lost" in running.finish()
    failures = local.events("numbers", "fail")
    assert [(failure["reason"], failure["own_fault"]) for failure in failures] == [
        ("a worker was lost", False)
    ] * 5
    assert local.numbers("numbers", "ack") == list(range(5))


def test_workers_that_are_killed_together_are_all_replaced(local):
    running = start_gated(local, 5)
    local.wait_for("gate", "got", 5)
    for pid in running.workers():
        os.kill(pid, signal.SIGKILL)
    local.wait_for("gate", "got", 10)
    local.open_gate()
    running.finish()
    assert local.numbers("numbers", "ack") == list(range(5))


@pytest.mark.parametrize(
    ("bolt", "how", "cause"),
    [
        ("Poisoned", "crash", "Aborted"),
        ("AsyncPoisoned", "crash", "Aborted"),
        ("Poisoned", "hang", "a component hung"),
    ],
)
def test_a_tuple_that_takes_a_worker_down_is_blamed(local, bolt, how, cause):
    local.run(
        [part("numbers", "Numbers", 6)],
        [part("poisoned", bolt, how)],
        [stream("numbers", "poisoned")],
        {"topology.message.timeout.secs": 2},
        workers=1,
    )
    blamed = [
        (event["n"], event["reason"])
        for event in local.events("numbers", "fail")
        if event["own_fault"]
    ]
    assert blamed == [(3, f"took a worker down ({cause})")]
    assert set(local.numbers("numbers", "ack")) == {0, 1, 2, 4, 5}
    assert len(local.events("poisoned", "poisoned")) == 1


def test_crashes_that_no_message_can_answer_for_end_the_run(local):
    log = local.run(
        [part("numbers", "UntilGate", 0)],
        [part("ticker", "Ticker"), part("poisoned", "Poisoned", "crash")],
        [stream("numbers", "ticker"), stream("ticker", "poisoned")],
        workers=1,
        expect=1,
    )
    assert "workers keep dying (Aborted)" in log


def test_a_worker_that_blocks_outside_any_tuple_is_replaced(local):
    running = local.start(
        [part("numbers", "UntilGate", 0)],
        [part("ticker", "BlockingTick")],
        [stream("numbers", "ticker")],
        {"topology.message.timeout.secs": 1},
        workers=1,
    )
    local.wait_for("ticker", "blocked")
    local.open_gate()
    assert "a component hung" in running.finish()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_what_is_in_flight_and_takes_no_more(local, number):
    running = start_gated(local, 100, {"topology.max.spout.pending": 4}, until_idle=False)
    local.wait_for("gate", "got", 4)
    running.signal_group(number)
    local.wait_for("gate", "draining", 2)
    local.open_gate()
    assert "Traceback" not in running.finish()
    assert local.numbers("numbers", "emit") == local.numbers("numbers", "ack") == [0, 1, 2, 3]
    assert len(local.events("gate", "closed")) == 2


def test_a_second_signal_cuts_the_drain_short(local):
    running = start_gated(local, 2, {"topology.drain.secs": 3600})
    local.wait_for("gate", "got", 2)
    running.process.terminate()
    running.wait_for_log("Signal again")
    running.process.terminate()
    running.finish()
    failures = local.events("numbers", "fail")
    assert [(failure["reason"], failure["own_fault"]) for failure in failures] == [
        ("the topology stopped", False)
    ] * 2


def test_no_worker_outlives_its_supervisor_even_if_it_hangs(local):
    running = local.start(
        [part("numbers", "Numbers", 4)],
        [part("poisoned", "Poisoned", "hang")],
        [stream("numbers", "poisoned")],
    )
    local.wait_for("poisoned", "poisoned")
    workers = running.workers()
    assert len(workers) == 2
    running.process.kill()
    eventually(lambda: not any(map(alive, workers)))


def test_metrics_are_summed_over_workers_and_survive_a_restart(local):
    port = free_port()
    running = local.start(
        [part("numbers", "UntilGate", 10)],
        [part("sink", "Sink", tasks=2)],
        [stream("numbers", "sink")],
        {"metrics.address": port},
    )

    def acked():
        return scrape(port, "fluxcrawl_tuples_total", component="sink", outcome="acked")

    spouts_worker = local.wait_for("numbers", "ack", 10)[0]["pid"]
    eventually(lambda: acked() == 10)
    eventually(lambda: scrape(port, "fluxcrawl_tree_seconds_bucket", le="+Inf") == 10)
    os.kill(spouts_worker, signal.SIGKILL)  # The new spout starts from its first number.
    eventually(lambda: acked() == 20)
    assert scrape(port, "fluxcrawl_worker_restarts_total") == 1
    assert scrape(port, "fluxcrawl_workers") == 2
    local.open_gate()
    running.finish()


def test_a_metrics_port_in_use_is_refused_before_anything_runs(local):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        log = start_gated(local, 1, {"metrics.address": taken.getsockname()[1]}).finish(expect=1)
    assert "Change metrics.address" in log
    assert "Traceback" not in log
    assert not local.events("numbers", "emit")
