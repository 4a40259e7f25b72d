import pytest

import flux
from flux.validation.validator import read_config
from tests.flux.conftest import GRAPH, PARTS
from topology.config import EngineSettings


def test_every_kind_of_mistake_comes_out_together_in_file_order(project):
    text = """\
        config:
          count.limit: 0
          topology.wokers: 2
          count.limit: 3
        spouts:
          - {id: words, className: parts.Words}
        bolts:
          - {id: count, className: parts.Count, paralelism: 2}
          - {id: count, className: parts.Count}
          - {id: lost, className: parts.Missing}
          - {id: fussy, className: parts.Count, constructorArgs: [1]}
        streams:
          - {from: words, to: lost, grouping: {type: SHUFFLE}}
          - {from: lost, to: count, grouping: {type: FIELDS, args: [any], streamId: any}}
          - {from: words, to: count, grouping: {type: FIELDS, args: [txet]}}
          - {from: words, to: count, grouping: {type: SHUFLE, streamId: rear}}
          - {from: word, to: fussy, grouping: {type: ALL}}
    """
    expected = [
        ("t.flux:2", "count.limit must be at least 1, not 0."),
        ("t.flux:3", "Did you mean 'topology.workers'?"),
        ("t.flux:4", "already given at t.flux:2"),
        ("t.flux:8", "Did you mean 'parallelism'?"),
        ("t.flux:9", "the id 'count' is already used at t.flux:8"),
        ("t.flux:10", "there is no class 'parts.Missing'"),
        ("t.flux:11", "do not fit Count()"),
        ("t.flux:15", "Did you mean 'text'?"),
        ("t.flux:16", "Did you mean 'SHUFFLE'?"),
        ("t.flux:16", "Did you mean 'rare'?"),
        ("t.flux:17", "Did you mean 'words'?"),
        ("-c topology.drain.secs", "must be a number"),
    ]
    errors = project.errors(project.read(text, overrides=["topology.drain.secs=soon"]))
    assert [error.split(": ")[0] for error in errors] == [at for at, _ in expected]
    for error, (_, message) in zip(errors, expected, strict=True):
        assert message in error


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("bolts:", "bolt:", "Did you mean 'bolts'?"),
        ("- id: count\n    className", "- className", "a bolt needs 'id'"),
        ("- id: count", "  id: count", "'bolts' must be a list, not a map"),
        ("className: parts.Words", "clasName: parts.Words", "Did you mean 'className'?"),
        ("className: parts.Words", "", "a spout needs 'className'"),
        ("to: count", "to: cuont", "Did you mean 'count'?"),
        ("to: count", "", "a stream needs 'to'"),
        ("to: count", "to: count\n    streamId: rare", "Indent it under 'grouping'"),
        ("grouping: {type: SHUFFLE}", "", "a stream needs 'grouping'"),
        ("{type: SHUFFLE}", "SHUFFLE", "a grouping must be a map"),
        ("SHUFFLE", "CUSTOM, customClass: {className: parts.Gone}", "no class 'parts.Gone'"),
        ("bolts:", "http.timeout: 1\nbolts:", "A setting belongs under 'config'"),
    ],
)
def test_one_mistake_does_not_cascade(project, right, wrong, message):
    [error] = project.errors(GRAPH.replace("parts.Count", "parts.Needy").replace(right, wrong))
    assert message in error


def test_a_component_checks_its_place_in_a_sound_graph(project):
    unwired = GRAPH.replace("parts.Count", "parts.Needy").partition("streams")[0]
    assert "t.flux:5: count must read the words." in project.errors(unwired)


def test_an_empty_file_has_no_spout(project):
    assert project.errors("") == ["t.flux:1: the topology has no spout. List one under 'spouts'."]


def test_a_mistake_in_a_settings_class_is_no_traceback(project):
    project.write(
        "own.py",
        """
        from parts import Count, Settings
        class Loose(Settings):
            size: int = 1
        class Own(Count):
            settings: Loose
        """,
    )
    [error] = project.errors(GRAPH.replace("parts.Count", "own.Own"))
    assert "declare Loose.size with setting(" in error


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("fetcher.server.dealy: 0", "fetcher.server.delay"),
        ("fecher.server.delay: 0", "fetcher.server.delay"),
        ("fetcher_server_delay: 0", "fetcher.server.delay"),
        ("fetchInterval.defualt: 0", "fetchInterval.default"),
        ("count.limt: 1", "count.limit"),
        ("fetcher: {server: {delay: 0}}", "fetcher.server.delay: ..."),
        ("count: {limit: 1}", "count.limit: ..."),
        ("http.robots: {agents: me}", "http.robots"),
    ],
)
def test_a_misspelt_key_is_refused(project, line, meant):
    [error] = project.errors(project.configured(line))
    assert error.startswith("t.flux:2: ")
    assert meant in error


@pytest.mark.parametrize(
    "line",
    [
        "myapp.timeout: 1",
        "smtp.timeout: 1",
        "acme.fetcher.delay: 1",
        "x.fetcher.server.delay: 1",
        "myapp: {timeout: 1}",
        "COUNT.LIMIT: 2",
        "count.weight.the: 2",
    ],
)
def test_a_users_own_key_passes_in_silence(project, line):
    assert flux.validate(project.configured(line)) == []


def test_keys_without_effect_are_pointed_out(project):
    document = project.configured(
        "topology.kryo.register: [org.apache.stormcrawler.Metadata]",
        "okhttp.protocol.connection.pool: {max.idle.connections: 5}",
        "topology.gremlins.allowed: 2",
        "worker.heap.memory.mb: 2048",
        defaults={"topology.of.the.program": 1},
    )
    jvm, not_honoured, unknown = flux.validate(document)
    assert jvm.startswith("t.flux:2: ")
    assert jvm.endswith("topology.kryo.register, worker.heap.memory.mb.")
    assert not_honoured.startswith("t.flux:3: warning: StormCrawler's okhttp.protocol")
    assert unknown.startswith("t.flux:4: warning: no component declares topology.gremlins.allowed.")


def test_declaring_a_stormcrawler_key_ends_its_warning(project):
    project.write("parts.py", PARTS.replace("count.label", "urlbuffer.class"))
    assert flux.validate(project.configured("urlbuffer.class: mine")) == []


def test_text_that_yaml_would_alter_is_refused(project):
    assert "Put it in quotes" in project.errors(project.configured("count.label: 1.10"))[0]
    assert flux.validate(project.configured("count.label: 1.1", "topology.drain.secs: 1.10")) == []


def test_settings_without_a_flux_file(project):
    conf = project.write("c.yaml", "config:\n  topology.workers: 2\n  topology.drain.secs: 1\n")
    config = read_config([conf], ["topology.workers=3"], [EngineSettings])
    assert config == {"topology.workers": 3, "topology.drain.secs": 1}
    with pytest.raises(flux.FluxError) as caught:
        read_config([], ["topology.workers=x", "metrics.adress=1", "bare"], [EngineSettings])
    assert str(caught.value).splitlines() == [
        "-c bare: this is not a setting. Write NAME=VALUE.",
        "-c metrics.adress: there is no setting 'metrics.adress'. Did you mean 'metrics.address'?",
        "-c topology.workers: topology.workers must be a whole number, not 'x'.",
    ]


def test_the_settings_that_are_not_honoured_share_one_warning(project):
    lines = (
        "opensearch.status.sample: true",
        "opensearch.status.sniff: true",
        "spout.ttl.purgatory: 3",
    )
    assert flux.validate(project.configured(*lines)) == [
        "t.flux:2: warning: StormCrawler's opensearch.status.*, spout.ttl.purgatory are not "
        "honoured, and have no effect."
    ]
