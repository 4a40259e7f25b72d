import pytest

from crawlkit.records import Fault, Status, StatusUpdate
from crawlkit.revisits.scheduling import Scheduler, ScheduleSettings


def decide(status, metadata=None, config=None, **details):
    update = StatusUpdate("http://a.test/", metadata or {}, status, **details)
    return Scheduler(ScheduleSettings.read(config or {})).decide(update, 0)


def failures(count, fault, config=None, metadata=None):
    """The status and the wait after each of `count` fetch errors in a row."""
    for _ in range(count):
        update, due, _ = decide(Status.FETCH_ERROR, metadata, config, fault=fault)
        metadata = update.metadata
        yield update.status, due


@pytest.mark.parametrize(
    ("status", "due"),
    [("FETCHED", 86400), ("REDIRECTION", 86400), ("FETCH_ERROR", 7200), ("ERROR", None)],
)
def test_default_intervals(status, due):
    assert decide(Status(status)).due == due


@pytest.mark.parametrize(
    ("status", "metadata", "minutes"),
    [
        ("FETCHED", {"isfeed": ["true"]}, 10),
        ("FETCH_ERROR", {"isfeed": ["true"]}, 3),
        ("FETCHED", {"isfeed": ["false"]}, 1440),
        ("FETCHED", {"parse.kind": ["news"]}, 5),
        ("FETCHED", {"isfeed": ["true"], "scheduler.delay.mins": ["7"]}, 7),
        ("FETCHED", {"scheduler.delay.mins": ["soon"]}, 1440),
    ],
)
def test_the_most_specific_interval_wins(status, metadata, minutes):
    config = {
        "fetchInterval.isFeed=true": 10,
        "fetchInterval.FETCH_ERROR.isFeed=true": 3,
        "fetchInterval.FETCHED.parse.kind=news": 5,
    }
    assert decide(Status(status), metadata, config).due == minutes * 60


def test_quick_retries_come_before_each_counted_error():
    config = {"fetcher.retry.delays": [1, 3], "max.fetch.errors": 2}
    outcomes = list(failures(6, Fault.URL, config))
    assert [due for _, due in outcomes] == [1, 3, 7200, 1, 3, None]
    assert outcomes[-1][0] == "ERROR"


@pytest.mark.parametrize("fault", [Fault.BUSY_HOST, Fault.UNREACHABLE_HOST])
@pytest.mark.parametrize("earlier_errors", ["0", "5"])
def test_a_busy_or_unreachable_host_retires_no_url(fault, earlier_errors):
    outcomes = failures(50, fault, metadata={"fetch.error.count": [earlier_errors]})
    assert all(status == "FETCH_ERROR" and due is not None for status, due in outcomes)


def test_after_a_busy_answer_a_url_waits_only_for_its_host():
    assert decide(Status.FETCH_ERROR, fault=Fault.BUSY_HOST).due == 0


def test_a_fetch_clears_what_earlier_attempts_left():
    keys = ["fetch.error.count", "fetch.retry.count", "processing.failure.count", "_redirto"]
    keys += ["error.cause", "error.source", "error.message", "lang"]
    assert decide(Status.FETCHED, {key: ["1"] for key in keys}).update.metadata == {"lang": ["1"]}


def test_an_error_keeps_the_cause_and_source_that_a_bolt_gave():
    given = {"error.cause": ["bad xml"], "error.source": ["feeds"]}
    assert decide(Status.ERROR, given).update.metadata == given
