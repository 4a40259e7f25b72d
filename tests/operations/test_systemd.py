"""The shipped units, as systemd reads them and as the command line takes them."""

import re
import shutil
import subprocess
import sys

import pytest

from fluxcrawl.cli import make_parser
from tests.command import ROOT
from tests.conftest import unavailable
from topology.config import EngineSettings

UNITS = sorted((ROOT / "configs/systemd").glob("*.service"))
INSTALLED = "/opt/fluxcrawl/bin/fluxcrawl"


def test_systemd_finds_no_fault(tmp_path):
    analyze = shutil.which("systemd-analyze") or unavailable("Install Debian's systemd.")
    for unit in UNITS:
        (tmp_path / unit.name).write_text(unit.read_text().replace(INSTALLED, sys.executable))
    done = subprocess.run(
        [analyze, "verify", *tmp_path.iterdir()], capture_output=True, text=True, check=False
    )
    # An unknown key is only a warning, and other units on the machine may have their own.
    faults = [line for line in done.stderr.splitlines() if "fluxcrawl" in line]
    assert (len(UNITS), done.returncode, faults) == (3, 0, [])


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_the_command_is_valid_and_workers_get_time_to_drain(unit):
    text = unit.read_text()
    command = re.search(rf"ExecStart={INSTALLED} (.*)", text)[1]
    words = command.replace("$OPTIONS", re.search(r'"OPTIONS=(.*)"', text)[1]).split()
    assert callable(make_parser(words[0]).parse_args(words).run)
    if words[0] != "frontier":
        assert int(re.search(r"TimeoutStopSec=(\d+)", text)[1]) > EngineSettings().drain_s
