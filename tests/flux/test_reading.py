import pickle
import time
from pathlib import Path

import pytest

import flux
from flux.files import resource
from flux.loading.building import build
from tests.flux.conftest import GRAPH


def test_each_source_outranks_the_one_before_in_any_letter_case(project):
    document = project.configured(
        *(f"{key}: flux" for key in "BCDE"),
        defaults=dict.fromkeys("abcde", "default"),
        conf_files=[
            project.write("one.yaml", "config: {c: one, d: one}"),
            project.write("two.yaml", "{c: two, e: two}"),
        ],
        overrides=["D=[1, x]", "e=override"],
        forced={"E": "forced"},
    )
    assert document.config == {
        "a": "default",
        "B": "flux",
        "c": "two",
        "D": [1, "x"],
        "E": "forced",
    }
    assert document.with_config({"b": 1}).config["b"] == 1
    assert document.config["B"] == "flux"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("", ""),
        ("null", None),
        ("#top", "#top"),
        ("a=b", "a=b"),
        ("0.5", 0.5),
        ("0123", "0123"),
        ("12:30", "12:30"),
        ("2026-01-02", "2026-01-02"),
    ],
)
def test_override_values(project, written, value):
    assert project.read(overrides=[f"my.key={written}"]).config == {"my.key": value}


def test_a_pickled_document_needs_no_yaml_file(project):
    pickled = pickle.dumps(project.configured("count.limit: 9"))
    Path("t.flux").unlink()
    topology = build(pickle.loads(pickled))
    assert topology.instantiate(topology.node("count")).settings.limit == 9


@pytest.mark.parametrize(("override", "winner", "tasks"), [(True, "other", 3), (False, "main", 1)])
def test_an_include_overrides_or_fills_gaps(project, override, winner, tasks):
    project.write(
        "other.yaml",
        """
        name: other
        config: {who: [other], gap: 1}
        bolts: [{id: count, className: parts.Count, parallelism: 3}]
        streams: [{from: words, to: count, grouping: {type: ALL, streamId: rare}}]
        """,
    )
    document = project.read(f"""{GRAPH}
name: main
config: {{who: [main]}}
includes:
  - {{resource: true, file: /crawler-default.yaml, override: false}}
  - {{file: other.yaml, override: {override}}}
""")
    topology = build(document)
    assert flux.validate(document) == []
    assert (topology.name, topology.config) == (winner, {"who": [winner], "gap": 1})
    assert topology.node("count").parallelism == tasks
    assert [edge.stream for edge in topology.edges] == ["default", "rare"]


def test_where_includes_are_found(project):
    project.write("site/src/main/resources/r.yaml", "config: {r: resources}")
    project.write("site/a.yaml", "config: {a: beside}\nincludes: [{file: nowhere.yaml}]")
    project.write("site/b.yaml", "config: {b: beside}")
    project.write("b.yaml", "config: {b: here}")
    includes = "includes: [{file: /r.yaml, resource: true}, {file: a.yaml}, {file: b.yaml}]"
    document = flux.read_flux(project.write("site/t.flux", includes))
    assert document.config == {"r": "resources", "a": "beside", "b": "here"}
    nested, hidden = map(str, document.diagnostics)
    assert nested.startswith("site/a.yaml:2: warning: an included file's includes are not read")
    assert hidden.endswith("is included, and not site/b.yaml.")


def test_shipped_files_are_found():
    assert resource("/crawler.flux").is_file()


def test_placeholders(project, monkeypatch):
    monkeypatch.setenv("PEM", "one #two\nthree: four")
    properties = project.write(
        "p.properties", '# note\nn = 7\nhosts: ["a", \\\n  "b,c"]\nword caf\\u00e9\n'
    )
    document = project.configured(
        "my.pem: ${ENV-PEM}",
        "my.all: [${n}, '${n}', ${word}-${n}, ${hosts[1]}, ${hosts}]  # ${in.comment}",
        "my.lost: ${nowhere} ${hosts[2]}",
        properties=properties,
        environment=True,
    )
    assert document.config == {
        "my.pem": "one #two\nthree: four",
        "my.all": [7, "7", "café-7", "b,c", ["a", "b,c"]],
        "my.lost": "${nowhere} ${hosts[2]}",
    }
    assert [line.split(" is ")[0] for line in flux.validate(document)] == [
        "t.flux:4: warning: ${nowhere}",
        "t.flux:4: warning: ${hosts[2]}",
    ]


def test_the_environment_is_read_only_on_request(project, monkeypatch):
    monkeypatch.setenv("LIMIT", "3")
    warning, error = project.errors(project.configured("count.limit: ${ENV-LIMIT}"))
    assert "--env-filter" in warning
    assert error.startswith("t.flux:2: count.limit must be a whole number")


def test_anchors_and_merge_keys(project):
    document = project.configured("a: &a {x: 1, y: 1}", "b: {y: 2, <<: [*a, {x: 3, z: 3}]}")
    assert document.config["b"] == {"x": 1, "y": 2, "z": 3}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them(project, encoding, newline):
    Path("t.flux").write_text(GRAPH + "name: café\nconfg:\n", encoding, newline=newline)
    document = flux.read_flux("t.flux")
    assert document.name == "café"
    assert project.errors(document) == [
        "t.flux:12: a flux file has no key 'confg'. Did you mean 'config'?"
    ]


def aliases(levels, template):
    lines = (f"a{n + 1}: &a{n + 1} {template.replace('*', f'*a{n}')}" for n in range(levels))
    return "\n".join(["a0: &a0 {k: v}", *lines])


UNREADABLE = {
    "tag": ("a: !!python/object/apply:os.mkdir [made]", "t.flux:1: YAML tags"),
    "tab": ("config:\n\ta: 1", "t.flux:2: YAML does not allow a tab"),
    "no-break space": ("name:\xa0a\nconfig: {}", "has a no-break space"),
    "quote": ("a: 1\nb: 'open\n", "from line 2"),
    "list": ("- a", "must be a YAML map"),
    "documents": ("a: 1\n---\nb: 1", "t.flux:3: a second YAML document"),
    "control": ("a: 1\nb: \x00", "t.flux:2: there is a control character"),
    "loop": ("a: &a [*a]", "no finished anchor"),
    "bomb": (aliases(30, "[*, *, *, *]"), "more than 100,000 values"),
    "merge bomb": (aliases(30, "{<<: [*, *, *]}"), "more than 100,000 values"),
    "deep": ("a: " + "[" * 60 + "]" * 60, "nested more than 50 deep"),
    "very deep": ("a: " + "[" * 500_000, "nested|nesting"),
    "deep aliases": (aliases(100, "[*]"), "nested more than 50 deep"),
    "large": ("#" * (2**20 + 1), "limit of 1 MiB"),
    "include": ("includes:\n  - file: gone.yaml", "t.flux:2: the include 'gone.yaml' does not"),
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_unreadable_files_are_refused_quickly(project, case):
    text, message = UNREADABLE[case]
    started = time.process_time()
    with pytest.raises(flux.FluxError, match=message):
        project.read(text)
    assert time.process_time() - started < 2
    assert not Path("made").exists()


def test_a_missing_file(project):
    with pytest.raises(flux.FluxError, match=r"gone\.flux: cannot be read: No such file"):
        flux.read_flux("gone.flux")
