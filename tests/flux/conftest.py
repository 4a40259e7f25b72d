import textwrap
from pathlib import Path

import pytest

import flux

PARTS = """
from __future__ import annotations

import enum

from topology import Bolt, Problem, Record, Settings, Spout, setting


class Word(Record):
    text: str
    length: int


class Words(Spout):
    outputs = {"default": Word, "rare": Word}

    async def poll(self, room):
        return []


class CountSettings(Settings):
    limit: int = setting("count.limit", 5, "Most words.", minimum=1)
    label: str = setting("count.label", "", "A name.")
    login: str | None = setting("count.login", None, "Who counts.", secret=True)
    weights: dict[str, int] = setting("count.weight.*", {}, "By word.")


class Count(Bolt):
    settings: CountSettings

    def process(self, word: Word):
        pass


class Unit(enum.Enum):
    KB = 1
    MB = 2


class Tool(Bolt):
    batch_size: int = 1

    def __init__(self, first=None, *rest):
        self.args = (first, *rest)
        self.calls = []

    @classmethod
    def of_size(cls, size: int, unit: Unit):
        return cls(size, unit)

    def set_colour(self, colour):
        self.calls.append(("colour", colour))

    def with_fs_url(self, url: str):
        self.calls.append(("url", url))

    def with_password(self, password):
        raise ValueError(f"{password!r} is too weak")

    def process(self, word):
        pass


class Needy(Count):
    def check(self, topology, name):
        if not any(edge.source == "words" and edge.target == name for edge in topology.edges):
            yield Problem(f"{name} must read the words.")


class First:
    def choose(self, record, tasks):
        return [0]
"""

GRAPH = """\
spouts:
  - id: words
    className: parts.Words
bolts:
  - id: count
    className: parts.Count
streams:
  - from: words
    to: count
    grouping: {type: SHUFFLE}
"""


class Project:
    """The working directory, with `parts.py` in it."""

    def write(self, name, text):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def read(self, text=GRAPH, **options):
        return flux.read_flux(self.write("t.flux", text), **options)

    def configured(self, *lines, **options):
        """The small graph, with these lines of settings from line 2 on."""
        return self.read("config:\n" + "".join(f"  {line}\n" for line in lines) + GRAPH, **options)

    def errors(self, document):
        with pytest.raises(flux.FluxError) as caught:
            flux.validate(self.read(document) if isinstance(document, str) else document)
        return str(caught.value).splitlines()


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project()
    project.write("parts.py", PARTS)
    return project
