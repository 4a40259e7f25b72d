"""Runs inside a network namespace: two workers, each in another, see only a bridge and a folder.

Usage: python -m tests.topology.kafka.two_machines FOLDER
"""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

from tests.command import FLUXCRAWL, Running, fetched, fluxcrawl, settings
from tests.frontier_server.servers import ServerProcess
from tests.topology.kafka.broker import kafka_server
from tests.web import Web, maze

NET = "192.0.2"
SERVICES = f"{NET}.1"
SITES = [f"{NET}.{100 + number}" for number in range(10)]

FLUX = """
name: two-machines
includes: [{resource: true, file: /crawler.flux}]
bolts: [{id: notes, className: notes.Notes, parallelism: 2}]
streams: [{from: parser, to: notes, grouping: {type: FIELDS, args: [url]}}]
"""
BOLT = """
from topology import Bolt

class Notes(Bolt):
    def process(self, page):
        with open("notes.txt", "a") as notes:
            print(page.url, file=notes)
"""


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def machine(number, root, *args):
    """Its own network, and its own folder mounted over all of `root`."""
    script = f"""
        mount --bind {root}/machine{number} {root} && cd {root} && export TMPDIR={root}
        echo unshared >&2 && read _wired
        ip address add {NET}.{10 + number}/24 dev eth{number} && ip link set eth{number} up
        ip link set lo up && exec "$@"
    """
    prefix = ["unshare", "--net", "--mount", "sh", "-ec", script, "sh"]
    worker = Running(*args, prefix=prefix, stdin=subprocess.PIPE)
    worker.wait_for_log("unshared")
    ip(
        f"link add wire{number} type veth peer name eth{number} netns {worker.process.pid}",
        f"link set wire{number} master hub up",
    )
    print(file=worker.process.stdin, flush=True)
    return worker


def main(root, cleanup):
    ip("link set lo up", "link add hub type bridge", "link set hub up")
    ip(*(f"address add {address}/24 dev hub" for address in (SERVICES, *SITES)))
    web = Web()
    sites = [web.site(maze(30, seed), host=host) for seed, host in enumerate(SITES)]

    broker = kafka_server(root / "broker")
    broker.directory.mkdir()
    (broker.directory / "extra.properties").write_text(
        f"listeners=CLIENT://0.0.0.0:{broker.port},CONTROLLER://{{controller}}\n"
        f"advertised.listeners=CLIENT://{SERVICES}:{broker.port}\n"
    )
    cleanup.enter_context(broker)
    serve = [
        *FLUXCRAWL,
        "frontier",
        "serve",
        "--dir",
        root / "frontier",
        "--address",
        "0.0.0.0:7071",
    ]
    cleanup.enter_context(ServerProcess(serve, 7071, root / "frontier"))
    fluxcrawl("frontier", "pause")
    fluxcrawl("frontier", "inject", "-", input="\n".join(site.url() for site in sites))

    (root / "project").mkdir()
    (root / "project/job.flux").write_text(FLUX)
    (root / "project/notes.py").write_text(BOLT)
    fluxcrawl("bundle", root / "project/job.flux", "-o", root / "job.zip")
    config = {
        "fetchInterval.default": -1,
        "fetcher.server.delay": 0,
        "topology.kafka.brokers": f"{SERVICES}:{broker.port}",
        "topology.kafka.partitions": 2,
        "urlfrontier.address": SERVICES,
    }
    homes, workers = [root / f"machine{number}" for number in range(2)], []
    for number, home in enumerate(homes):
        home.mkdir()
        shutil.copy(root / "job.zip", home)
        worker = machine(number, root, "run", "job.zip", "--until-idle", *settings(config))
        workers.append(cleanup.enter_context(worker))
    for worker in workers:
        worker.wait_for_log(" of 2 runs")
    fluxcrawl("frontier", "resume")
    for worker in workers:
        worker.finish()

    pages = {site.url(path) for site in sites for path in site.pages}
    shares = [fetched(home / "crawl") for home in homes]
    notes = [(home / "notes.txt").read_text().split() for home in homes]
    assert fetched(*(home / "crawl" for home in homes)) == pages
    assert all(shares)
    assert shares[0].isdisjoint(shares[1])
    assert sorted(notes[0] + notes[1]) == sorted(pages)
    assert not any(site.repeats() for site in sites)
    print(f"{len(pages)} pages")


if __name__ == "__main__":
    with contextlib.ExitStack() as stack:
        main(Path(sys.argv[1]), stack)
