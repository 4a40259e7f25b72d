"""Runs whole topologies. Only `runtime` knows how."""

import contextlib
import json
import shutil
import time
import uuid
from pathlib import Path

import pytest
import yaml

from tests.command import Running, settings


def eventually(condition, timeout=60):
    """Wait for something in another process that gives no signal, and return it."""
    give_up = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return result


def part(name, kind, *args, tasks=1):
    return {
        "id": name,
        "className": f"parts.{kind}",
        "constructorArgs": list(args),
        "parallelism": tasks,
    }


def stream(source, target, kind="SHUFFLE", **grouping):
    return {"from": source, "to": target, "grouping": {"type": kind, **grouping}}


class Runtime:
    """Runs flux files whose components are those of `parts.py`, and reads their journal."""

    def __init__(self, folder, cleanup):
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.runtime_config = {}
        self.folder = folder
        self._cleanup = cleanup
        shutil.copy(Path(__file__).with_name("parts.py"), folder)

    def start(self, spouts, bolts, streams, config=(), *, workers=2, until_idle=True):
        flux = self.folder / "test.flux"
        config = {"journal.folder": str(self.folder), **dict(config)}
        config |= self.runtime_config
        graph = {
            "name": self.name,
            "config": config,
            "spouts": spouts,
            "bolts": bolts,
            "streams": streams,
        }
        flux.write_text(yaml.safe_dump(graph))
        options = settings({"topology.workers": workers}) + ["--until-idle"] * until_idle
        return self._cleanup.enter_context(Running("run", flux, *options))

    def run(self, *graph, expect=0, **options):
        """Run until idle, and return the log."""
        return self.start(*graph, **options).finish(expect)

    def events(self, component, event):
        path = self.folder / "journal.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        entries = map(json.loads, lines)
        return [
            entry for entry in entries if (entry["component"], entry["event"]) == (component, event)
        ]

    def numbers(self, component, event):
        return sorted(entry["n"] for entry in self.events(component, event))

    def wait_for(self, component, event, count=1):
        eventually(lambda: len(self.events(component, event)) >= count)
        return self.events(component, event)

    def open_gate(self):
        (self.folder / "gate").touch()


@pytest.fixture
def local(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield Runtime(tmp_path, cleanup)


@pytest.fixture(params=["local", pytest.param("kafka", marks=pytest.mark.xdist_group("kafka"))])
def runtime(request, local):
    """For behaviour that every runtime must have."""
    if request.param == "kafka":
        brokers = request.getfixturevalue("broker").address
        local.runtime_config = {"topology.kafka.brokers": brokers, "topology.kafka.partitions": 4}
    return local
