"""How long hosts pause when a worker joins or leaves, a broker is killed, or the graph is upgraded.

Exit 0: every target is met. 1: one is missed. 2: the benchmark cannot run here.
"""

import argparse
import contextlib
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import audit, generated, namespace, report, services, verify
from benchmarks.crawlers import program
from benchmarks.nginx import Request
from benchmarks.report import Verdict
from benchmarks.running import Crawl, crawling
from benchmarks.services import OUR_FRONTIER, Service
from topology.groupings import stable_task
from topology.kafka.placement import KEY_GROUPS, tasks_of_groups

FLUX = "name: changes\nincludes: [{resource: true, file: /crawler.flux}]\n"
NEW_FLUX = FLUX + "bolts: [{id: parser, className: bolts.ParserBolt, parallelism: 2}]\n"
LATENCY_S = 0.02
MAX_BYSTANDER_LOSS_S, MAX_UPGRADE_LOSS_S = 0.5, 3.0
SETTLE_S = 6.0
BETWEEN_CHANGES_S = 2.0
"""Or a gap that the next change lengthens could begin in this one, and count for both."""


class Change(NamedTuple):
    name: str
    start: float
    end: float
    moved: Collection[str]
    """The addresses of the hosts that got another fetcher."""


class Cluster:
    """Starts workers, each with a folder of its own, and notes when each change took place."""

    def __init__(
        self, home: Path, web: generated.Web, settings: Sequence[str], stack: contextlib.ExitStack
    ) -> None:
        self.changes: list[Change] = []
        self.outputs: list[Path] = []
        self._home, self._settings, self._stack = home, settings, stack
        self._addresses = [web.address(host) for host in range(web.hosts)]

    def start(self, flux: str, ready: str, *flags: str) -> Crawl:
        folder = self._home / str(len(self.outputs))
        folder.mkdir()
        (folder / "job.flux").write_text(flux)
        self.outputs.append(output := folder / "output.log")
        settings = [*self._settings, f"crawl.dir={folder / 'out'}"]
        options = [word for setting in settings for word in ("-c", setting)]
        command = [*program(), "run", str(folder / "job.flux"), *options, *flags]
        worker = self._stack.enter_context(crawling(command, output))
        worker.wait_for(repr(ready), lambda: ready in output.read_text())
        return worker

    @contextlib.contextmanager
    def change(self, name: str, moves: Callable[[int], bool] = lambda _: False) -> Iterator[None]:
        """`moves` tells by its key group whether a host gets another fetcher."""
        print(f"  {name}", file=sys.stderr)
        start = time.time()
        yield
        time.sleep(SETTLE_S)
        moved = {host for host in self._addresses if moves(stable_task(host, KEY_GROUPS))}
        self.changes.append(Change(name, start, time.time(), moved))
        time.sleep(BETWEEN_CHANGES_S)


def act(cluster: Cluster, brokers: Sequence[Service]) -> None:
    """The workers' fetchers are tasks 0, 1 and 2, in the order of their starts."""
    task_of = tasks_of_groups(frozenset({0, 1, 2}))
    first, second = (cluster.start(FLUX, f"Worker {n} of {n}") for n in (1, 2))
    time.sleep(SETTLE_S)
    with cluster.change("nothing"):
        pass
    with cluster.change("a worker joins", lambda group: task_of[group] == 2):
        third = cluster.start(FLUX, "Worker 3 of 3")
    with cluster.change("the spout's worker leaves", lambda group: task_of[group] == 0):
        first.stop()
    with cluster.change("a worker joins again", lambda group: task_of[group] == 0):
        first = cluster.start(FLUX, "Worker 3 of 3")
    with cluster.change("another worker leaves", lambda group: task_of[group] == 2):
        third.stop()
    for number, broker in enumerate(brokers, 1):
        with cluster.change(f"broker {number} is killed"):
            broker.kill()
            time.sleep(SETTLE_S)
        with cluster.change(f"broker {number} returns"):
            broker.start()
    successors = [cluster.start(NEW_FLUX, "Ready to take over", "--upgrade") for _ in range(2)]
    with cluster.change("upgrade", lambda _: True):
        for worker in (first, second):
            worker.supervisor.terminate()
        for worker in (first, second):
            worker.finish()
    for worker in successors:
        worker.stop()


def losses_s(log: Sequence[Request], change: Change, usual_gap_s: float) -> dict[str, float]:
    """For each host, how much longer than usual its longest gap during the change was."""
    times: dict[str, list[float]] = {}
    for request in log:
        times.setdefault(request.host.partition(":")[0], []).append(request.started_at)
    return {
        host: max(
            later - earlier - usual_gap_s
            for earlier, later in itertools.pairwise([*each, max(change.end, each[-1])])
            if later > change.start and earlier < change.end
        )
        for host, each in times.items()
    }


def judge(cluster: Cluster, log: Sequence[Request], delay_s: float) -> bool:
    rows, verdicts = [], []
    for change in cluster.changes:
        lost = losses_s(log, change, delay_s + LATENCY_S)
        moved = [lost.pop(host) for host in change.moved]
        worst = [f"{max(each):.2f}" if each else "" for each in (moved, lost.values())]
        rows.append([change.name, str(len(moved)), *worst])
        if "worker" in change.name:
            target = f"{change.name}, and the other hosts lose under {MAX_BYSTANDER_LOSS_S} s"
            is_met = max(lost.values()) < MAX_BYSTANDER_LOSS_S
            verdicts.append(Verdict(target, f"{worst[1]} s", is_met))
        elif change.name == "upgrade":
            target = f"an upgrade pauses a host for at most {MAX_UPGRADE_LOSS_S:g} s"
            verdicts.append(Verdict(target, f"{worst[0]} s", max(moved) <= MAX_UPGRADE_LOSS_S))
    columns = ["Change", "Hosts moved", "Their longest pause, s", "Longest of the others, s"]
    print("", report.markdown(columns, rows), sep="\n", end="\n\n")
    restarts = sum(output.read_text().count("starts afresh") for output in cluster.outputs)
    pages = [request for request in log if request.is_page]
    impolite = audit.impolite(log, delay_s)
    for target, faults in ("no page twice", verify.fetched_once(pages)), ("none early", impolite):
        verdicts.append(Verdict(target, "; ".join(faults) or f"0 of {len(pages):,}", not faults))
    verdicts.append(Verdict("no worker restarts", str(restarts), not restarts))
    return report.print_verdicts(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.changes", description=__doc__)
    add = parser.add_argument
    add("--hosts", type=int, default=60, help="default: %(default)s")
    add("--delay", type=float, default=1.0, help="seconds between requests (default: %(default)s)")
    add("--keep", type=Path, metavar="DIR", help="leave the workers' folders and logs in a new DIR")
    add("-c", dest="settings", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    namespace.enter()
    print(f"{report.hardware(['fluxcrawl', 'aiokafka'])}.")
    print(f"{arguments.hosts} hosts with a delay of {arguments.delay:g} s, on three brokers.")
    report.print_settings(arguments.settings)
    web = generated.Web(arguments.hosts, pages=10_000, latency_s=LATENCY_S)
    with contextlib.ExitStack() as stack:
        home = arguments.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.mkdir(exist_ok=not arguments.keep)
        server = stack.enter_context(generated.serve(web))
        frontier = stack.enter_context(services.running(OUR_FRONTIER))
        brokers = stack.enter_context(services.three_brokers())
        frontier.inject(server.seeds)
        settings = [
            f"fetcher.server.delay={arguments.delay}",
            'http.filter.ipaddress.exclude=""',
            f"urlfrontier.address={frontier.address}",
            f"topology.kafka.brokers={','.join(broker.address for broker in brokers)}",
        ]
        cluster = Cluster(home, web, [*settings, *arguments.settings], stack)
        act(cluster, brokers)
        return int(not judge(cluster, server.log.read(), arguments.delay))


if __name__ == "__main__":
    report.run(main)
