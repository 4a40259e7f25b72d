"""The shipped Prometheus and Grafana files as data, and a real Prometheus."""

import ast
import functools
import json
import shutil
import subprocess
import tomllib
import urllib.parse
import urllib.request

import yaml

from tests.command import ROOT, free_port
from tests.conftest import unavailable
from tests.frontier_server.servers import ServerProcess

PROMETHEUS = ROOT / "configs/prometheus"
GRAFANA = ROOT / "configs/grafana"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]


def read_yaml(path):
    return yaml.safe_load(path.read_text())


DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(GRAFANA.glob("*/*.json"))}
ALERTS = {
    rule["alert"]: rule["expr"]
    for group in read_yaml(PROMETHEUS / "alerts.yml")["groups"]
    for rule in group["rules"]
}
PANEL_QUERIES = [
    target["expr"]
    for dashboard in DASHBOARDS.values()
    for panel in dashboard["panels"]
    for target in panel.get("targets", [])
]


@functools.cache
def declared_metrics():
    """Name to (kind, labels), read from the source, since some modules load only when used."""
    found = {}
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            match node:
                case ast.Call(func, [ast.Constant(str(name)), _doc, *labels]):
                    kind = ast.unparse(func).rpartition(".")[2]
                    if kind in ("Counter", "Gauge", "Histogram"):
                        found[name] = kind.lower(), [label.value for label in labels]
    return found


def program(name):
    return shutil.which(name) or unavailable(f"{name} is missing. Install Debian's prometheus.")


def promtool(*args, **options):
    command = [program("promtool"), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def get(address, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}{path}", timeout=30) as reply:
        return reply.read().decode()


class Prometheus(ServerProcess):
    """With the shipped configuration, except for the addresses and the pace."""

    def __init__(self, directory, frontier_metrics):
        text = (PROMETHEUS / "cluster.yml").read_text().replace("10s", "1s")
        config = yaml.safe_load(text.replace("127.0.0.1:9471", frontier_metrics))
        config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
        file, port = directory.with_suffix(".yml"), free_port()
        file.write_text(yaml.safe_dump(config))
        command = [
            program("prometheus"),
            f"--config.file={file}",
            f"--storage.tsdb.path={directory}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        super().__init__(command, port, directory)

    def api(self, path, **parameters):
        query = urllib.parse.urlencode(parameters)
        return json.loads(get(self.address, f"/api/v1/{path}?{query}"))["data"]

    def values(self, query):
        """Without NaN, which a panel shows as nothing."""
        values = [series["value"][1] for series in self.api("query", query=query)["result"]]
        return [float(value) for value in values if value != "NaN"]
