import contextlib
import uuid

import pytest

from tests.command import ROOT, Running, fluxcrawl, settings
from tests.frontier_server.servers import our_server


def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:  # They share one broker, and so one test process.
            item.add_marker(pytest.mark.xdist_group("kafka"))


class Cluster:
    """A topology with a name of its own, its frontier, and the workers started so far."""

    def __init__(self, folder, broker, cleanup):
        self.out = folder / "out"
        self.folders = None  # A list gives each worker a folder of its own.
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.prefix = f"fluxcrawl.{self.name}."
        self.flux = folder / "cluster.flux"
        self.flux.write_text(
            f"name: {self.name}\nincludes: [{{resource: true, file: /crawler.flux}}]\n"
        )
        self.frontier = cleanup.enter_context(our_server(folder / "frontier"))
        self.config = {
            "crawl.dir": str(self.out),
            "fetchInterval.default": -1,
            "fetcher.server.delay": 0,
            "fetcher.threads.per.queue": 4,
            "http.filter.ipaddress.exclude": "",
            "topology.kafka.brokers": broker.address,
            "topology.kafka.partitions": 4,
            "topology.kafka.session.secs": 5,
            "topology.message.timeout.secs": 12,
            "urlfrontier.address": self.frontier.address,
        }
        self._cleanup = cleanup

    def use(self, shipped):
        text = (ROOT / "configs" / shipped).read_text()
        self.flux.write_text(
            text.replace(f"name: {shipped.partition('.')[0]}", f"name: {self.name}")
        )

    def inject(self, *urls):
        address = ["--address", self.frontier.address]
        fluxcrawl("frontier", "inject", "-", *address, input="\n".join(urls))

    def command(self, *words, **options):
        return fluxcrawl(*words, self.flux, *settings(self.config), **options)

    def start(self, *flags, until_idle=True, **options):
        if self.folders is not None:
            self.folders.append(self.out / str(len(self.folders)))
            flags = (*flags, "-c", f"crawl.dir={self.folders[-1]}")
        flags = [*settings(self.config), *flags, *["--until-idle"] * until_idle]
        return self._cleanup.enter_context(Running("run", self.flux, *flags, **options))

    def start_together(self, urls, count=3, **options):
        """Workers in the order of their addresses: the first has the spout."""
        self.manage("pause")
        self.inject(*urls)
        workers = [self.start(**options) for _ in range(count)]
        for worker in workers:
            worker.wait_for_log(f" of {count} runs")
        self.manage("resume")
        return sorted(workers, key=lambda worker: worker.log.rpartition(f" of {count} runs")[0][-1])

    def manage(self, action):
        fluxcrawl("frontier", action, "--address", self.frontier.address)


@pytest.fixture
def cluster(tmp_path, broker):
    with contextlib.ExitStack() as cleanup:
        yield Cluster(tmp_path, broker, cleanup)
