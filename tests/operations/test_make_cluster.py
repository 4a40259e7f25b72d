"""What `make cluster` runs, with the commands that it prints."""

import os
import re
import shlex
import signal
import subprocess
import sys

import psutil
import pytest

from tests.command import ROOT, fluxcrawl
from tests.operations.watching import get, program
from tests.service.serving import eventually
from tests.topology.kafka.broker import kafka_server


@pytest.mark.xdist_group("kafka")
@pytest.mark.timeout(400)
def test_it_crawls_says_where_to_look_and_leaves_nothing(tmp_path):
    program("prometheus"), kafka_server(tmp_path)  # Each skips the test if it is missing.
    recipe = subprocess.check_output(
        ["make", "-n", "--no-print-directory", "cluster"], cwd=ROOT, text=True
    )
    _, script = recipe.splitlines()[-1].split()
    with subprocess.Popen(
        [sys.executable, script],
        cwd=ROOT,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        text=True,
    ) as cluster:
        try:
            said = ""
            while "Ctrl-C" not in said and (line := cluster.stdout.readline()):
                said += line
            hints = dict(re.findall(r"^  (\w+) +(.+)$", said, re.MULTILINE))
            started = psutil.Process(cluster.pid).children(recursive=True)

            def follow(name):
                return fluxcrawl(*shlex.split(hints[name])[1:]).stdout

            assert re.search(r"FETCHED +48\n", follow("progress"))
            assert follow("pages").count("buries acorns") == 8
            follow("pause")
            prometheus = hints["alerts"].split("/")[2]
            eventually(lambda: "FrontierPaused" in get(prometheus, "/api/v1/alerts"))
            assert get(prometheus, "/api/v1/targets").count('"health":"up"') == 3
        finally:
            cluster.send_signal(signal.SIGINT)
            assert cluster.wait(120) == 0
    eventually(lambda: not [p for p in started if p.is_running() and p.status() != "zombie"])
    assert not list(tmp_path.glob("fluxcrawl-cluster-*"))
