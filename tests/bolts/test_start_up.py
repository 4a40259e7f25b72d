import re

import pytest

import flux
from flux import catalogue, stormcrawler
from tests.command import ROOT, fluxcrawl, settings

PACED = ROOT / "configs" / "paced.flux"
STANDARD = ROOT / "configs" / "crawler.flux"
TWO_NODES = {"urlfrontier.address": ["127.0.0.1:1", "127.0.0.1:2"]}
QUEUE_GROUPING = "{type: FIELDS, streamId: queue, args: [key]}"
RULES = {
    "Set urlfrontier.address to a single address": TWO_NODES,
    "Set fetcher.max.crawl.delay.force to true": {"fetcher.max.crawl.delay.force": False},
    "Set fetcher.max.crawl.delay to 0 or more": {"fetcher.max.crawl.delay": -1},
    "Set partition.url.mode to byHost": {"partition.url.mode": "byDomain"},
    "Set urlfrontier.max.urls.per.bucket to 1": {"urlfrontier.max.urls.per.bucket": 10},
    "Set urlfrontier.robots.delay.max.secs to 1": {"urlfrontier.robots.delay.max.secs": 0},
    "Add it to metadata.persist": {"metadata.persist": []},
    "out of metadata.transfer": {"metadata.transfer": ["robots.*"]},
}
LEAKY_CLASS = """
from crawlkit import MetadataTransfer

class Leaky(MetadataTransfer):
    def for_links(self, url, metadata):
        return metadata

    def to_store(self, metadata):
        return {}

class Broken(MetadataTransfer):
    def to_store(self, metadata):
        return None
"""


def warnings(path, config=None):
    document = flux.read_flux(path, overrides=settings(config or {})[1::2])
    return "\n".join(map(str, flux.validate(document)))


def refusal(path, config=None):
    with pytest.raises(flux.FluxError) as refused:
        warnings(path, config)
    return str(refused.value)


@pytest.fixture
def variant(tmp_path):
    """The standard flux with some text replaced, beside a module of transfer classes."""

    def variant(*changes):
        text = STANDARD.read_text()
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "own_rules.py").write_text(LEAKY_CLASS)
        (tmp_path / "own.flux").write_text(text)
        return tmp_path / "own.flux"

    return variant


@pytest.fixture
def pacing():
    return dict(flux.read_flux(PACED).config)


@pytest.mark.parametrize(
    "config", [{}, {"fetcher.max.crawl.delay": 0}, {"metadata.persist": "robots.*"}]
)
def test_the_paced_example_is_safe(config):
    assert warnings(PACED, config) == ""


@pytest.mark.parametrize("fix", RULES)
def test_each_rule_is_enforced_by_itself(fix):
    message = refusal(PACED, RULES[fix])
    assert fix in message
    assert message.count("pacing is unsafe") == 1


@pytest.mark.parametrize("pattern", ["robots.crawl.delay", "Robots.Crawl.*", "*"])
def test_no_pattern_may_pass_the_delay_on_to_links(pattern):
    assert "would inherit" in refusal(PACED, {"metadata.transfer": pattern})


@pytest.mark.parametrize("command", ["check", "run"])
def test_every_broken_rule_is_reported_at_once(variant, pacing, out, command):
    path = variant((QUEUE_GROUPING, "{type: SHUFFLE, streamId: queue}"))
    config = pacing | {key: value for broken in RULES.values() for key, value in broken.items()}
    config |= {"metadata.transfer.class": "own_rules.Leaky", "metadata.transfer": []}
    config |= {"metadata.persist": "robots.*", "crawl.dir": str(out)}
    log = fluxcrawl(command, path, *settings(config), expect=2).stderr
    for fix in [*RULES, "FIELDS grouping on key"]:
        assert log.count(fix) == 1, log
    assert log.count("or change own_rules.Leaky") == 2
    assert not out.exists()


@pytest.mark.parametrize("name", ["own_rules.Broken", "own_rules.Missing", "pathlib.Path"])
def test_a_transfer_class_that_cannot_be_probed_is_refused(variant, pacing, name):
    assert "cannot be probed" in refusal(variant(), pacing | {"metadata.transfer.class": name})


def test_pacing_without_a_regulator_is_refused(variant, pacing):
    path = variant(
        ("  - id: regulator\n    className: bolts.QueueRegulatorBolt\n", ""),
        (f"  - {{from: status, to: regulator, grouping: {QUEUE_GROUPING}}}\n", ""),
    )
    assert warnings(path) == ""
    assert "no regulator hears of the delays" in refusal(path, pacing)


def test_spout_tasks_should_match_the_addresses(variant):
    assert "a parallelism of 2" in refusal(STANDARD, TWO_NODES)
    path = variant(("spouts.FrontierSpout", "spouts.FrontierSpout\n    parallelism: 2"))
    assert "several spout tasks read one frontier" in warnings(path)
    assert warnings(path, TWO_NODES).count("several") == 1
    assert "several frontier addresses" in warnings(path, TWO_NODES)


def test_two_spouts_on_one_frontier_are_warned_of(variant):
    path = variant(("spouts:\n", "spouts:\n  - {id: other, className: spouts.FrontierSpout}\n"))
    assert "several spout tasks read one frontier" in warnings(path)


def test_regulator_tasks_that_share_queues_are_warned_of(variant):
    path = variant(
        ("RegulatorBolt\n    parallelism: workers", "RegulatorBolt\n    parallelism: 2"),
        (QUEUE_GROUPING, "{type: SHUFFLE, streamId: queue}"),
    )
    assert "cut short each other's blocks" in warnings(path)


def test_a_queue_stream_that_reaches_no_regulator_is_warned_of(variant):
    path = variant(("bolts.QueueRegulatorBolt", "own_tap.Tap"))
    tap = "from topology import Bolt\n\nclass Tap(Bolt):\n    def process(self, signal): ...\n"
    path.with_name("own_tap.py").write_text(tap)
    assert "no regulator reads the stream 'queue'" in warnings(path)


def test_every_urlfrontier_key_is_declared_and_in_the_manual():
    def ours(keys):
        return {key for key in keys if key.startswith("urlfrontier.")}

    declared = ours(declared.key for declared in catalogue.stock_declarations())
    manual = (ROOT / "docs" / "settings.md").read_text()
    assert ours(stormcrawler.KEYS) <= declared
    assert ours(re.findall(r"^\| `([\w.]+)` \|", manual, re.MULTILINE)) == declared
