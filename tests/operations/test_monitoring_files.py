import itertools
import re
from pathlib import Path

import pytest

from tests.command import ROOT
from tests.operations.watching import (
    ALERTS,
    DASHBOARDS,
    GRAFANA,
    PANEL_QUERIES,
    PROMETHEUS,
    declared_metrics,
    promtool,
    read_yaml,
)

CASES = Path(__file__).with_name("alert_cases.yml")
MANUAL = ROOT / "docs/monitoring.md"


@pytest.mark.parametrize("name", ["prometheus.yml", "cluster.yml", "compose.yml"])
def test_prometheus_accepts_the_configuration_and_its_rules(name):
    promtool("check", "config", "--lint=all", "--lint-fatal", PROMETHEUS / name)


def test_every_alert_fires_when_it_should_and_only_then():
    promtool("test", "rules", CASES)

    checks = [alert for case in read_yaml(CASES)["tests"] for alert in case["alert_rule_test"]]
    covered = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert covered == set(itertools.product(ALERTS, (True, False)))


def test_queries_use_only_metrics_and_labels_that_are_declared():
    series = {"up": []}
    for name, (kind, labels) in declared_metrics().items():
        endings = ("_bucket", "_sum", "_count") if kind == "histogram" else ("",)
        series |= {name + ending: labels for ending in endings}

    for query in [*PANEL_QUERIES, *ALERTS.values()]:
        names = set(re.findall(r"\b(?:fluxcrawl_\w+|up\b)", query))
        assert names, query
        assert names <= series.keys(), query
        labels = re.findall(r'(\w+)(?:=|!=|=~)"', query)
        labels += re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        known = {"job", "instance", "topology", "le"}.union(*(series[name] for name in names))
        assert set(labels) <= known, query


def test_metrics_are_named_as_prometheus_advises():
    lines = []
    for name, (kind, labels) in declared_metrics().items():
        assert name.startswith("fluxcrawl_")
        assert {"url", "host", "key"}.isdisjoint(labels), f"{name} would grow without bound"
        assert {"job", "instance", "topology"}.isdisjoint(labels), f"{name} hides a target's label"
        sample = f"{name}_count" if kind == "histogram" else name
        lines += [f"# HELP {name} Text.", f"# TYPE {name} {kind}", f"{sample} 0"]

    promtool("check", "metrics", input="\n".join(lines) + "\n")


def test_the_manual_lists_every_metric_with_its_labels_and_every_alert():
    text = MANUAL.read_text()
    rows = re.findall(r"^\| `(fluxcrawl_\w+)(?:\{(.*?)\})?` \| (\w+) \|", text, re.MULTILINE)

    listed = {name: (kind, re.findall(r"\w+", labels)) for name, labels, kind in rows}
    assert listed == declared_metrics()
    assert [name for name in ALERTS if f"| `{name}` |" not in text] == []


def test_dashboards_have_uids_of_their_own():
    assert len({dashboard["uid"] for dashboard in DASHBOARDS.values()}) == len(DASHBOARDS) >= 2


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_have_ids_of_their_own_and_do_not_overlap(name):
    panels = DASHBOARDS[name]["panels"]
    cells = [
        (x, y)
        for at in (panel["gridPos"] for panel in panels)
        for x in range(at["x"], at["x"] + at["w"])
        for y in range(at["y"], at["y"] + at["h"])
    ]

    assert len({panel["id"] for panel in panels}) == len(panels)
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_explain_themselves_and_ask_the_provisioned_source(name):
    [source] = read_yaml(GRAFANA / "provisioning/datasources/prometheus.yml")["datasources"]
    panels = [panel for panel in DASHBOARDS[name]["panels"] if panel["type"] != "row"]

    for asker in [*panels, *DASHBOARDS[name]["templating"]["list"]]:
        assert asker["datasource"] == {"type": source["type"], "uid": source["uid"]}
    for panel in panels:
        assert panel["description"]
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"]) > 0
        assert all('topology=~"$topology"' in target["expr"] for target in panel["targets"])
