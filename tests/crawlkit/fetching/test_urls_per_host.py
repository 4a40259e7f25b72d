from crawlkit.fetching.urls_per_host import (
    MANY_QUEUES,
    VISIT_URLS,
    QueueWindows,
    QueueWindowSettings,
)
from crawlkit.links import depth_counts
from crawlkit.links.depth_counts import DepthCounts, DepthSettings
from spouts.outages import OutageBrake
from topology.metrics import REGISTRY


def windows(per_queue=2):
    return QueueWindows(QueueWindowSettings(per_queue=per_queue, per_fast_queue=16))


def finish(hand_outs, count, took_s):
    for _ in range(count):
        hand_outs.taken("host")
        hand_outs.ended("host", took_s, 0)
    return dict(hand_outs.top_ups(0)).get("host")


def test_a_window_grows_to_its_limit_while_urls_do_not_queue():
    hand_outs = windows()
    assert [finish(hand_outs, count, 0.1) for count in (1, 3, 100)] == [None, 6, 16]


def test_a_window_shrinks_when_urls_queue_or_are_handed_back():
    hand_outs = windows()
    finish(hand_outs, 100, 0.1)
    assert finish(hand_outs, 8, 5) == 12
    assert finish(hand_outs, 20, None) is None


def test_one_url_a_queue_stays_one():
    assert finish(windows(per_queue=1), 100, 0.1) is None


def test_a_queue_that_is_nearly_full_or_has_gone_quiet_is_not_topped_up():
    full, quiet = windows(), windows()
    finish(full, 100, 0.1)
    finish(quiet, 100, 0.1)
    for _ in range(13):
        full.taken("host")
    assert full.top_ups(0) == quiet.top_ups(10) == []


def test_depths_are_counted_overall_and_within_the_window():
    def grown(metric, before):
        now = metric.values_in(REGISTRY)
        return {key[0]: more for key in now if (more := now[key] - before.get(key, 0))}

    total, recent = depth_counts.TOTAL.values_in(REGISTRY), depth_counts.RECENT.values_in(REGISTRY)
    counts = DepthCounts(DepthSettings(deepest=3, window_s=100))
    for depth in (["0"], ["2"], ["3"], ["40"], ["-1"], ["deep"], []):
        counts.count({"depth": depth}, 0)
    counts.count({"depth": ["2"]}, 50)
    counts.age(101)
    assert grown(depth_counts.TOTAL, total) == {"0": 1, "2": 2, "3+": 2, "unknown": 3}
    assert grown(depth_counts.RECENT, recent) == {"2": 1}


def test_trees_that_fail_together_cost_one_short_pause():
    brake = OutageBrake()
    for _ in range(100):
        brake.failed(started=0, now=1)
    assert [brake.allow(50, 0, now) for now in (1.1, 1.3)] == [0, 50]


def test_a_lasting_outage_is_probed_with_one_url_at_growing_intervals():
    brake = OutageBrake()
    for now in range(0, 2000, 100):
        brake.failed(started=now, now=now)
    assert [brake.allow(50, 0, 1929), brake.allow(50, 0, 1931)] == [0, 1]
    assert brake.allow(50, 1, 1931) == 0
    brake.succeeded()
    assert brake.allow(50, 0, 1931) == 50


def test_among_many_queues_one_keeps_its_turn_for_a_few_urls():
    def visit(hand_outs, took_s=0.1):
        finish(hand_outs, 1, took_s)
        return hand_outs.next_visit()

    few, many = windows(), windows()
    for number in range(MANY_QUEUES):
        many.taken(number)

    assert visit(few) is None
    assert [visit(many) for _ in range(VISIT_URLS)] == ["host"] * (VISIT_URLS - 1) + [None]
    assert [visit(many), visit(many, None)] == ["host", None]
