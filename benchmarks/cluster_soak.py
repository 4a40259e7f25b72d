"""A crawl on three brokers and PostgreSQL, whose workers, frontier servers and brokers keep dying.

The topology is upgraded after a third of the kills, and the standby is promoted after two thirds.

Exit 0: nothing was lost, and no request was early. 1: otherwise. 2: the benchmark cannot run here.
"""

import argparse
import contextlib
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks import audit, generated, namespace, report, services
from benchmarks.crawlers import program
from benchmarks.prerequisites import compile_sources
from benchmarks.report import Verdict
from benchmarks.running import Crawl, crawling
from benchmarks.services import OUR_FRONTIER, Service
from benchmarks.soak import BROKER, FRONTIER, MAX_HOST_SILENCE_S, WORKER, longest_silence_s

DELAY_S = 1
WORKERS = FRONTIER_SERVERS = 3
FLUX = "name: soak\nincludes: [{resource: true, file: /crawler.flux}]\n"
NEW_FLUX = f"""{FLUX}
config: {{content.duplicates: exact}}
bolts: [{{id: parser, className: bolts.ParserBolt, parallelism: 2}}]
"""


class Machine:
    """A folder, and the worker that is started on it again after each kill."""

    def __init__(self, home: Path, settings: Sequence[str]) -> None:
        home.mkdir()
        self.out, self._home = home / "out", home
        self._options = [word for setting in settings for word in ("-c", setting)]
        self._running = contextlib.ExitStack()

    def start(self, flux: str, *flags: str) -> Crawl:
        (file := self._home / "job.flux").write_text(flux)
        command = [*program(), "run", str(file), "-c", f"crawl.dir={self.out}", *self._options]
        self.worker = self._running.enter_context(crawling([*command, *flags], self._log))
        return self.worker

    def kill(self) -> None:
        self._running.close()

    def wait_for_log(self, text: str) -> None:
        self.worker.wait_for(repr(text), lambda: text in self._log.read_text())

    @property
    def _log(self) -> Path:
        return self._home / "output.log"


class Cluster:
    """All that runs, and what can happen to it."""

    def __init__(self, home: Path, settings: Sequence[str], stack: contextlib.ExitStack) -> None:
        self._home, self._stack, self._flux = home, stack, FLUX
        self._brokers = stack.enter_context(services.three_brokers())
        self._primary = stack.enter_context(services.postgres())
        self._standby = stack.enter_context(services.postgres(self._primary))
        self.database = services.postgres_url(self._primary, self._standby)
        store = f"frontier.postgres.url={self.database}"
        self._frontiers = [
            stack.enter_context(services.running(OUR_FRONTIER, store))
            for _ in range(FRONTIER_SERVERS)
        ]
        self._settings = [*settings, f"topology.kafka.brokers={_addresses(self._brokers)}"]
        self.folders: list[Path] = []
        self.machines = self._new_machines()

    def inject(self, seeds: Sequence[str]) -> None:
        self._frontiers[0].inject(seeds)

    def kill(self, role: str, chance: random.Random) -> None:
        """Whatever is killed is started again at once, as a service manager would."""
        if role == WORKER:
            machine = chance.choice(self.machines)
            machine.worker.sleep(0)  # One that has ended by itself fails the run.
            machine.kill()
            machine.start(self._flux)
        else:
            server = chance.choice(self._brokers if role == BROKER else self._frontiers)
            server.kill()
            server.start()

    def upgrade(self) -> None:
        self._flux = NEW_FLUX
        successors = self._new_machines("--upgrade")
        for machine in successors:
            machine.wait_for_log("Ready to take over")
        self.stop_workers()
        self.machines = successors

    def promote(self) -> None:
        self._primary.kill()
        subprocess.run([*services.SCRIPT, "promote", str(self._standby.port)], check=True)

    def stop_workers(self) -> None:
        for machine in self.machines:
            machine.worker.supervisor.terminate()
        for machine in self.machines:
            machine.worker.finish()

    def _new_machines(self, *flags: str) -> list[Machine]:
        machines = []
        for number in range(WORKERS):
            own, *others = self._frontiers[number:] + self._frontiers[:number]
            frontier = [
                f"urlfrontier.address={own.address}",
                f"urlfrontier.fallback.addresses={_addresses(others)}",
            ]
            machine = Machine(self._home / str(len(self.folders)), [*self._settings, *frontier])
            self._stack.callback(machine.kill)
            machine.start(self._flux, *flags)
            self.folders.append(machine.out)
            machines.append(machine)
        return machines


def _addresses(servers: Sequence[Service]) -> str:
    return ",".join(server.address for server in servers)


def torment(
    cluster: Cluster, server: generated.Server, arguments: argparse.Namespace
) -> Counter[str]:
    """Each event waits for more requests, so that it hits a crawl that is running."""
    chance, kills, start = random.Random(arguments.seed), Counter[str](), time.monotonic()

    def wait_for_requests(count: int) -> None:
        wanted = server.log.count() + count
        cluster.machines[0].worker.wait_for("progress", lambda: server.log.count() >= wanted)

    events = {arguments.kills // 3: cluster.upgrade, 2 * arguments.kills // 3: cluster.promote}
    for number in range(arguments.kills):
        if event := events.get(number):
            wait_for_requests(10 * arguments.hosts)
            print(f"  {time.monotonic() - start:.0f} s: {event.__name__}", file=sys.stderr)
            event()
        wait_for_requests(arguments.hosts)
        time.sleep(chance.random())
        role = chance.choice([WORKER, FRONTIER, BROKER])
        print(f"  {time.monotonic() - start:.0f} s: kill {number + 1}, a {role}", file=sys.stderr)
        cluster.kill(role, chance)
        kills[role] += 1
    wait_for_requests(10 * arguments.hosts)
    return kills


def soak(home: Path, arguments: argparse.Namespace) -> bool:
    web = generated.Web(arguments.hosts, pages=10_000, far_links=4, latency_s=0.1)
    settings = [f"fetcher.server.delay={DELAY_S}", "crawl.scope=any", "fetchInterval.default=-1"]
    settings += ['http.filter.ipaddress.exclude=""', "topology.workers=1", *arguments.settings]
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(generated.serve(web))
        cluster = Cluster(home, settings, stack)
        cluster.inject(server.seeds)
        start = time.time()
        kills = torment(cluster, server, arguments)
        end = time.time()
        cluster.stop_workers()
        log, copy = server.log.read(), home / "frontier"
        subprocess.run(
            [*program(), "frontier", "copy", "--from", cluster.database, "--to", copy], check=True
        )
    lost = audit.losses(web, log, cluster.folders, copy)
    impolite = audit.impolite(log, DELAY_S)
    silence_s = longest_silence_s(web, log, start, end)
    pages = [request.url for request in log if request.is_page]
    print(
        f"\n{(end - start) / 60:.0f} minutes on {web.hosts:,} hosts, seed {arguments.seed}. "
        f"{len(set(pages)):,} pages, {len(pages) - len(set(pages)):,} repeats. Kills: "
        f"{', '.join(f'{role} {count}' for role, count in sorted(kills.items()))}.\n"
    )
    target = f"no host left for {MAX_HOST_SILENCE_S} s"
    return report.print_verdicts(
        [
            Verdict("nothing lost", "; ".join(lost) or "0 URLs", not lost),
            Verdict(
                "no impolite request", "; ".join(impolite) or f"0 of {len(log):,}", not impolite
            ),
            Verdict(target, f"{silence_s:.0f} s at most", silence_s < MAX_HOST_SILENCE_S),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster_soak", description=__doc__)
    add = parser.add_argument
    add("--kills", type=int, default=200, help="default: %(default)s")
    add("--hosts", type=int, default=60, help="default: %(default)s")
    add("--seed", type=int, default=1, help="picks the victims (default: %(default)s)")
    add("--keep", type=Path, metavar="DIR", help="leave the workers' folders and logs in a new DIR")
    add("-c", dest="settings", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    namespace.enter()
    compile_sources()
    print(f"{report.hardware(['fluxcrawl', 'aiokafka'])}.")
    report.print_settings(arguments.settings)
    with tempfile.TemporaryDirectory(prefix="benchmark-soak-") as temporary:
        home = arguments.keep or Path(temporary)
        home.mkdir(exist_ok=not arguments.keep)
        return int(not soak(home, arguments))


if __name__ == "__main__":
    report.run(main)
