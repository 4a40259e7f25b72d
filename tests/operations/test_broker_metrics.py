"""A worker counts real brokers as they are killed."""

import re

import pytest

from tests.command import ROOT, Running, free_port, settings
from tests.operations.watching import get
from tests.service.serving import eventually
from tests.topology.kafka.broker import ThreeBrokers


@pytest.mark.xdist_group("kafka")
@pytest.mark.timeout(400)
def test_brokers_are_counted_as_up_and_down(tmp_path, out):
    address = f"127.0.0.1:{free_port()}"

    def brokers():
        found = re.findall(r'kafka_brokers\{state="(\w+)"\} (\d)', get(address, "/metrics"))
        return {state: int(count) for state, count in found}

    with ThreeBrokers(tmp_path / "kafka") as cluster:
        config = {"topology.kafka.brokers": cluster.address, "metrics.address": address}
        config |= {"crawl.dir": str(out), "urlfrontier.address": f"127.0.0.1:{free_port()}"}
        with Running("run", ROOT / "configs/crawler.flux", *settings(config)) as worker:
            worker.wait_for_log("cannot be reached", timeout=120)  # So its topics exist.
            eventually(lambda: brokers() == {"up": 3, "down": 0})
            cluster.nodes[1].kill()
            eventually(lambda: brokers() == {"up": 2, "down": 1})
            cluster.nodes[2].kill()
            cluster.nodes[3].kill()
            eventually(lambda: brokers() == {"up": 0, "down": 3})
            worker.wait_for_log("brokers that are down: 1, 2, 3.")
