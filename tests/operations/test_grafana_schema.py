"""The dashboards against the types that Grafana generates from its schema."""

import copy
import enum
import inspect
import re
import typing

import pytest
from grafana_foundation_sdk.cog import variants
from grafana_foundation_sdk.models import dashboard, prometheus, stat, timeseries

from tests.operations.watching import DASHBOARDS

PLUGINS = {"stat": stat, "timeseries": timeseries}


def faults(value, kind, at="", plugin=None):
    """Each key that the schema lacks, and each value that is not of its type."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        parts = [part for part in parts if (part is type(None)) == (value is None)] or parts
        # Of a row and a panel, the value's own `type` says which it is.
        if dashboard.RowPanel in parts:
            parts = [dashboard.RowPanel if value["type"] == "row" else dashboard.Panel]
        return min((faults(value, part, at, plugin) for part in parts), key=len)
    if origin is list and isinstance(value, list):
        return [fault for item in value for fault in faults(item, parts[0], at, plugin)]
    if kind is variants.Dataquery:
        kind = prometheus.Dataquery
    if hasattr(kind, "from_json") and isinstance(value, dict):
        plugin = PLUGINS[value["type"]] if kind is dashboard.Panel else plugin
        fields = fields_of(kind, plugin)
        return [
            fault
            for key, item in value.items()
            for fault in (
                faults(item, fields[key], f"{at}.{key}", plugin)
                if key in fields
                else [f"{at}.{key} is unknown"]
            )
        ]
    return [] if fits(value, kind) else [f"{at} cannot be {value!r}"]


def fits(value, kind):
    if typing.get_origin(kind) is typing.Literal:
        return value in typing.get_args(kind)
    if isinstance(kind, enum.EnumType):
        return value in [member.value for member in kind]
    return isinstance(value, int | float if kind is float else typing.get_origin(kind) or kind)


def fields_of(kind, plugin):
    """The types by JSON key. A panel's plugin says what its options are."""
    hints = typing.get_type_hints(kind)
    keys = re.findall(r'"(\w+)"(?::|\] =) self\.(\w+)', inspect.getsource(kind.to_json))
    fields = {key: hints[name] for key, name in keys}
    if kind is dashboard.Panel:
        fields["options"] = plugin.Options
    if kind is dashboard.FieldConfig:
        fields["custom"] = getattr(plugin, "FieldConfig", type(None))
    return fields


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_fits_the_schema(name):
    assert faults(DASHBOARDS[name], dashboard.Dashboard) == []


def test_the_check_finds_a_wrong_key_choice_and_type():
    broken = copy.deepcopy(DASHBOARDS["health"])
    panel = broken["panels"][0]
    panel["options"]["colorMode"], panel["gridPos"]["w"] = "rainbow", "4"
    panel["targets"][0]["legend"] = ""
    assert sorted(faults(broken, dashboard.Dashboard)) == [
        ".panels.gridPos.w cannot be '4'",
        ".panels.options.colorMode cannot be 'rainbow'",
        ".panels.targets.legend is unknown",
    ]
