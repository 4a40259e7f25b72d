import pytest

import flux
from flux.loading.building import build
from tests.flux.conftest import GRAPH
from topology.groupings import GroupingType


def with_tool(definition, components="[]"):
    tool = f"className: parts.Tool\n    {definition}"
    return GRAPH.replace("className: parts.Count", tool) + f"components: {components}\n"


def tool(document):
    flux.validate(document)
    return build(document).node("count").make


def test_components_are_built_afresh_for_each_task(project):
    components = """
  - id: info
    className: java.util.LinkedHashMap
    configMethods: [{name: put, args: [a, 1]}, {name: put, args: [b, [2]]}]
  - {id: inner, className: parts.Tool, constructorArgs: [{ref: info}]}
"""
    args = "constructorArgs: [{ref: inner}, {reflist: [info]}, {plain: map}]"
    make = tool(project.read(with_tool(args, components)))
    inner, [info], plain = make().args
    assert (info, plain) == ({"a": 1, "b": [2]}, {"plain": "map"})
    assert inner.args[0] is info
    info["b"].append(3)
    assert make().args[1] == [{"a": 1, "b": [2]}]


def test_properties_and_methods_go_by_java_names(project):
    definition = """properties: [{name: batchSize, value: "8"}, {name: colour, value: red}]
    configMethods: [{name: withFsUrl, args: [a]}, {name: with_fs_url, args: [b]}]"""
    made = tool(project.read(with_tool(definition)))()
    assert made.batch_size == 8
    assert made.calls == [("colour", "red"), ("url", "a"), ("url", "b")]


def test_a_factory_takes_enums_by_name(project):
    size, unit = tool(project.read(with_tool("factory: ofSize\n    factoryArgs: [3, MB]")))().args
    assert (size, unit.name) == (3, "MB")


def test_a_list_fills_varargs(project):
    assert tool(project.read(with_tool("constructorArgs: [[a], [b, c]]")))().args == (
        ["a"],
        "b",
        "c",
    )


def test_groupings_and_parallelism_in_any_letter_case(project):
    document = project.read("""
        CONFIG: {topology.workers: 3}
        Spouts: [{ID: words, classname: "parts:Words", Parallelism: 2}]
        bolts: [{id: count, className: parts.Count, parallelism: Workers}]
        streams:
          - {From: words, to: count, grouping: {type: fields, args: [text], streamid: rare}}
          - from: words
            to: count
            grouping: {type: Custom, customClass: {className: parts.First}}
    """)
    assert flux.validate(document) == []
    topology = build(document)
    by_field, custom = topology.edges
    assert [topology.tasks(node) for node in topology.nodes] == [2, 3]
    assert (by_field.stream, str(by_field.grouping)) == ("rare", "FIELDS(text)")
    assert custom.grouping.type is GroupingType.CUSTOM
    assert custom.grouping.custom.choose(None, 3) == [0]


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ("constructorArgs: [{ref: gone}]", "there is no component 'gone'"),
        ("constructorArgs: one", "'constructorArgs' must be a list, not text"),
        ("constructorArg: [1]", "Did you mean 'constructorArgs'?"),
        ("properties: [{name: batchSise, value: 1}]", "Did you mean 'batch_size'?"),
        ("properties: [{name: batchSize, value: many}]", "must be a whole number"),
        ("properties: [{name: batchSize}]", "exactly one of 'value', 'ref' and 'reflist'"),
        ("configMethods: [{name: withFsUri}]", "Did you mean 'with_fs_url'?"),
        ("configMethods: [{name: withFsUrl}]", "do not fit with_fs_url(url)"),
        ("configMethods: [{name: withPassword, args: [1]}]", "failed at parts.py:"),
        ("factory: ofSize\n    factoryArgs: [3, TB]", "must be one of KB, MB"),
        ("parallelism: 0", "parallelism must be a whole number from 1"),
    ],
)
def test_one_mistake_in_a_definition_is_one_error(project, definition, message):
    [error] = project.errors(with_tool(definition))
    assert error.startswith("t.flux:7: ")
    assert message in error


def test_a_reference_must_point_backwards(project):
    components = """
  - {id: a, className: parts.Tool, constructorArgs: [{ref: b}]}
  - {id: b, className: parts.Tool}
"""
    [error] = project.errors(with_tool("constructorArgs: [{ref: a}]", components))
    assert error.startswith("t.flux:13: component 'b' is not built yet")
