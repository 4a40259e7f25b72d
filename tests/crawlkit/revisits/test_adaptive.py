import math
import random

import pytest

from crawlkit.metadata import MetadataSettings, MetadataTransfer
from crawlkit.records import Status, StatusUpdate
from crawlkit.revisits.history import AGE, FRESH, HELD, REVISITS
from crawlkit.revisits.scheduling import Scheduler, ScheduleSettings
from topology.metrics import REGISTRY
from topology.settings import SettingsError

ADAPTIVE = {"scheduler.class": "org.apache.stormcrawler.persistence.AdaptiveScheduler"}


class Url:
    """Keeps between visits only what the frontier would."""

    def __init__(self, config=ADAPTIVE, **metadata):
        self.scheduler, self.now = Scheduler(ScheduleSettings.read(config)), 0
        self.metadata = metadata

    def visit(self, found, key="fetch.signature"):
        """The minutes until the next visit, given a signature, 304 or a status."""
        signed = {key: [found]} if type(found) is str else {}
        status = found if isinstance(found, Status) else Status.FETCHED
        code = 304 if found == 304 else 200
        update = StatusUpdate("http://a.test/", self.metadata | signed, status, http_status=code)
        update, due, _ = self.scheduler.decide(update, self.now)
        self.metadata = MetadataTransfer(MetadataSettings()).to_store(update.metadata)
        if due is None:
            return None
        minutes, self.now = (due - self.now) / 60, due
        return minutes


@pytest.mark.parametrize("key", ["fetch.signature", "signature"])
@pytest.mark.parametrize(
    ("found", "minutes"),
    [
        ("abcd", [1440, 750, 405, 232]),
        (["a", "a", 304, "a", "b"], [1440, 2160, 3240, 4860, 2460]),
        (["a", "a", None, "a"], [1440, 2160, 1440, 1440]),
        (["a", "a", Status.FETCH_ERROR, "a"], [1440, 2160, 120, 3240]),
        (["a", "a", Status.REDIRECTION, "a", "a"], [1440, 2160, 1440, 1440, 2160]),
    ],
)
def test_intervals_follow_stormcrawlers_arithmetic(key, found, minutes):
    url = Url()
    assert [url.visit(signature, key) for signature in found] == minutes


def test_intervals_stay_between_the_bounds():
    url = Url()
    assert [url.visit("a") for _ in range(20)][-1] == 20160
    assert [url.visit(str(n)) for n in range(20)][-1] == 60


def test_a_signature_filters_own_copy_is_honoured():
    assert Url(signatureold=["a"], fetchinterval=["100"]).visit("a", "signature") == 150


@pytest.mark.parametrize(
    ("config", "metadata", "minutes"),
    [
        ({"fetchInterval.default": -1}, {}, [None, None]),
        (
            {"fetchInterval.default": -1, "fetchInterval.isFeed=true": 100},
            {"isfeed": ["true"]},
            [100, 150],
        ),
        ({"fetchInterval.default": 1}, {}, [1, 1.5]),
        ({"fetchInterval.isFeed=true": 100}, {"isfeed": ["true"]}, [100, 150]),
        ({"fetchInterval.isFeed=true": -1}, {"isfeed": ["true"]}, [None, None]),
        ({"scheduler.class": "defaultscheduler"}, {}, [1440, 1440]),
        ({}, {"fetchinterval": ["nan"], "revisit.track": ["x"]}, [1440, 2160]),
    ],
)
def test_where_intervals_start(config, metadata, minutes):
    url = Url(ADAPTIVE | config, **metadata)
    assert [url.visit("a"), url.visit("a")] == minutes


def test_a_date_can_stand_in_for_a_missing_validator():
    url = Url(ADAPTIVE | {"scheduler.adaptive.setLastModified": True})
    url.visit("a")
    assert url.metadata["last-modified"] == ["Thu, 01 Jan 1970 00:00:00 GMT"]


def test_links_inherit_nothing_of_a_pages_history():
    url = Url()
    url.visit("a"), url.visit("a")
    transfer = MetadataTransfer(MetadataSettings(transfer=("*",), track_path=False))
    assert transfer.for_links("http://a.test/", url.metadata) == {"depth": ["1"]}


@pytest.mark.parametrize(
    "config", [{"scheduler.class": "com.example.Mine"}, {"scheduler.adaptive.fetchInterval.max": 5}]
)
def test_a_bad_policy_is_refused(config):
    with pytest.raises(SettingsError, match="scheduler"):
        ScheduleSettings.read(config)


def totals():
    return [sum(counter.values_in(REGISTRY).values()) for counter in (REVISITS, HELD, FRESH, AGE)]


@pytest.mark.parametrize("rate", [0.2, 1, 3])
def test_freshness_and_age_match_the_theory_for_a_page_that_changes_at_random(rate):
    chance, url, version = random.Random(1), Url({"fetchInterval.default": 1}), 0
    before = totals()

    for _ in range(4001):
        version += chance.expovariate(rate) < 1
        url.visit(str(version))

    count, held, fresh, age = (now - then for now, then in zip(totals(), before, strict=True))
    freshness = (1 - math.exp(-rate)) / rate
    assert (count, held) == pytest.approx((4000, 240_000))
    assert fresh / held == pytest.approx(freshness, rel=0.05)
    assert age / held == pytest.approx(60 * (0.5 - 1 / rate + freshness / rate), rel=0.1)


def test_nothing_is_tracked_without_revisits():
    url, before = Url({"fetchInterval.default": -1}), totals()
    url.visit("a"), url.visit("b")
    assert (url.metadata, totals()) == ({}, before)
