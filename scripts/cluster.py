"""A whole cluster on loopback: Kafka, a frontier, two workers and Prometheus, until Ctrl-C.

It crawls copies of the sample site again and again. Each program gets a free port, and all files
are in a temporary folder that is removed at the end.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any, NoReturn

import yaml
from sample_site import BIRDS, Handler

ROOT = Path(__file__).resolve().parent.parent
FLUXCRAWL = [sys.executable, "-m", "fluxcrawl"]
SERVICE = [sys.executable, str(ROOT / "scripts/service")]
SITES, WORKERS = 8, 2
PATIENCE_S, DRAIN_S = 180, 45
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Cluster(contextlib.ExitStack):
    """Starts programs, and stops them in the reverse order."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *command: object) -> None:
        with (self.folder / f"{name}.log").open("wb") as log:
            # In a session of its own, so that Ctrl-C reaches only us and Kafka outlives its users.
            self._processes[name] = process = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.callback(stop, process)

    def wait_for(self, what: str, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):  # A server that is starting refuses us.
                if condition():
                    return
            for name, process in self._processes.items():
                if process.poll() is not None:
                    self._fail(f"{name} ended with exit code {process.returncode}", [name])
            time.sleep(0.3)
        self._fail(f"waited {PATIENCE_S} s for {what}", list(self._processes))

    def pid(self, name: str) -> int:
        return self._processes[name].pid

    def _fail(self, trouble: str, names: list[str]) -> NoReturn:
        for name in names:
            lines = (self.folder / f"{name}.log").read_text(errors="replace").splitlines()
            print(f"The end of {name}.log:", *lines[-15:], sep="\n  ", file=sys.stderr)
        sys.exit(f"error: {trouble}.")


def stop(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(DRAIN_S)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


def is_listening(port: int) -> bool:
    socket.create_connection(("127.0.0.1", port), 1).close()
    return True


def serve_sites(cluster: Cluster) -> list[str]:
    """Each site has an address of its own, since workers share a crawl out by host."""
    seeds = []
    for host in (f"127.0.0.{number + 1}" for number in range(SITES)):
        with contextlib.suppress(OSError):  # macOS has only the first.
            server = cluster.enter_context(ThreadingHTTPServer((host, 0), Handler))
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            cluster.callback(server.shutdown)
            seeds.append(f"http://{host}:{server.server_port}/")
    return seeds


def start_prometheus(cluster: Cluster, port: int, frontier_metrics: int) -> None:
    """With the shipped configuration, except for the frontier's port and a quicker pace."""
    shipped = ROOT / "configs/prometheus"
    text = (shipped / "cluster.yml").read_text()
    text = text.replace(":9471", f":{frontier_metrics}").replace("10s", "2s")
    (file := cluster.folder / "prometheus.yml").write_text(text)
    shutil.copy(shipped / "alerts.yml", cluster.folder)
    cluster.start(
        "prometheus",
        *("prometheus", f"--config.file={file}", f"--web.listen-address=127.0.0.1:{port}"),
        f"--storage.tsdb.path={cluster.folder / 'prometheus'}",
    )


def ask_prometheus(port: int, query: str) -> float:
    url = f"http://127.0.0.1:{port}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=10) as reply:
        return sum(float(series["value"][1]) for series in json.load(reply)["data"]["result"])


def run(cluster: Cluster) -> None:
    folder = cluster.folder
    kafka, frontier, frontier_metrics, prometheus, *metrics = free_ports(4 + WORKERS)
    address, seeds = f"127.0.0.1:{frontier}", serve_sites(cluster)
    say("Starting Kafka, a frontier and Prometheus.")
    cluster.start("kafka", *SERVICE, "kafka", kafka, folder / "kafka")
    cluster.start(
        "frontier",
        *(*FLUXCRAWL, "frontier", "serve", "--dir", folder / "frontier", "--address", address),
        *("-c", f"metrics.address=127.0.0.1:{frontier_metrics}"),
    )
    start_prometheus(cluster, prometheus, frontier_metrics)
    cluster.wait_for("Kafka and the frontier", lambda: all(map(is_listening, (kafka, frontier))))

    settings: dict[str, Any] = {
        "topology.kafka.brokers": f"127.0.0.1:{kafka}",
        "urlfrontier.address": address,
        "crawl.dir": str(folder / "crawl"),
        "fetchInterval.default": 1,
        "http.filter.ipaddress.exclude": "",
        "http.filter.ipaddress.include": "loopback",
    }
    (conf := folder / "cluster.yaml").write_text(yaml.safe_dump(settings))
    say(f"Starting {WORKERS} workers.")
    for number, port in enumerate(metrics, 1):
        cluster.start(
            f"worker-{number}",
            *(*FLUXCRAWL, "run", ROOT / "configs/crawler.flux", "--conf", conf),
            *("-c", f"metrics.address=127.0.0.1:{port}"),
        )
    members = "fluxcrawl_kafka_members"
    cluster.wait_for("the workers", lambda: ask_prometheus(prometheus, members) == WORKERS)

    say(f"Crawling {len(seeds)} copies of the sample site.")
    inject = [*FLUXCRAWL, "frontier", "inject", "-", "--address", address]
    inject += ["-c", "http.filter.ipaddress.exclude=''"]
    subprocess.run(inject, input="\n".join(seeds), text=True, stdout=subprocess.PIPE, check=True)
    pages = len(seeds) * (len(BIRDS) + 1)
    fetched = 'fluxcrawl_urls_finished_total{status="FETCHED"}'
    cluster.wait_for("the crawl", lambda: ask_prometheus(prometheus, fetched) >= pages)

    program = shlex.quote(os.path.relpath(Path(sys.executable).with_name("fluxcrawl")))
    crawl, web = shlex.quote(str(folder / "crawl")), f"http://127.0.0.1:{prometheus}"
    graph = {"g0.expr": "sum by (instance) (rate(fluxcrawl_urls_finished_total[1m]))", "g0.tab": 0}
    say(f"""
Fetched {pages} pages. They are visited again every minute.

  progress    {program} status {crawl} --address {address}
  pages       {program} export {crawl}
  pause       {program} frontier pause --address {address}
  workers     {web}/targets
  alerts      {web}/alerts
  speed       {web}/graph?{urllib.parse.urlencode(graph)}
  failover    kill -9 {cluster.pid("worker-1")}    # The other worker takes its hosts.
  logs        {folder}/*.log

Ctrl-C stops everything and removes {folder}.""")
    threading.Event().wait()


def say(text: str) -> None:
    print(text, flush=True)


def ignore_signals() -> None:
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def end(*_: object) -> NoReturn:
    ignore_signals()  # A second Ctrl-C must not leave programs behind.
    with contextlib.suppress(OSError):  # The terminal may be gone.
        say("\nStopping.")
    sys.exit(0)


def main() -> None:
    for program, package in {"prometheus": "prometheus", "java": "openjdk-17-jre-headless"}.items():
        if not shutil.which(program):
            sys.exit(f"error: {program} is missing. On Debian: sudo apt-get install {package}")
    if subprocess.run([*SERVICE, "path", "kafka"], capture_output=True, check=False).returncode:
        say("Fetching Kafka, which is done once.")
        subprocess.call([*SERVICE, "fetch", "kafka"])
    for number in ENDING_SIGNALS:
        signal.signal(number, end)
    with (
        tempfile.TemporaryDirectory(prefix="fluxcrawl-cluster-") as folder,
        Cluster(Path(folder)) as cluster,
    ):
        try:
            run(cluster)
        finally:
            ignore_signals()


if __name__ == "__main__":
    main()
