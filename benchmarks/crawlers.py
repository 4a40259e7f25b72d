"""The contestants: how each is started, and how its results are checked."""

import hashlib
import json
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

from benchmarks import verify
from benchmarks.expected import Page
from benchmarks.features import FULL_SPEED, PLAIN, Feature, as_options
from benchmarks.nginx import Request
from benchmarks.prerequisites import CHECKOUT, SetupError, cached, system_program

PEERS = Path(__file__).with_name("peers")


class Crawler(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def modules(self) -> Sequence[str]:
        """What has to be installed to run and check it."""

    def command(self, seeds: Path, out: Path) -> list[str]:
        """The command that crawls from the file `seeds` and writes to the new path `out`."""

    def faults(self, out: Path, log: list[Request], expected: Mapping[str, Page]) -> list[str]:
        """What is wrong with a finished crawl, other than which pages it fetched."""


@dataclass(frozen=True)
class Peer:
    """A script in `peers/` that writes JSON lines with url, title and text."""

    name: str
    script: str
    modules: Sequence[str]
    arguments: Sequence[str] = ()
    feature: Feature = PLAIN  # What the output must show.

    def command(self, seeds: Path, out: Path) -> list[str]:
        return [sys.executable, str(PEERS / self.script), str(seeds), str(out), *self.arguments]

    def faults(self, out: Path, log: list[Request], expected: Mapping[str, Page]) -> list[str]:
        return _json_lines_faults(out, expected, self.feature)


@dataclass(frozen=True)
class Colly:
    """The Go program in `peers/colly`, which writes the same JSON lines."""

    binary: Path
    name: str = "Colly"
    modules: Sequence[str] = ()

    @classmethod
    def built(cls) -> "Colly | None":
        """None without Go. The first build downloads modules, so call it outside the namespace."""
        if (go := shutil.which("go")) is None:
            return None
        source = PEERS / "colly"

        def build(folder: Path) -> None:
            command = [go, "build", "-buildvcs=false", "-o", str(folder / "colly")]
            if subprocess.call(command, cwd=source) != 0:
                raise SetupError(f"Go could not build {source}.")

        files = b"".join(file.read_bytes() for file in sorted(source.iterdir()))
        return cls(cached(f"colly-{hashlib.sha1(files).hexdigest()[:12]}", build) / "colly")

    def command(self, seeds: Path, out: Path) -> list[str]:
        return [str(self.binary), str(seeds), str(out)]

    def faults(self, out: Path, log: list[Request], expected: Mapping[str, Page]) -> list[str]:
        return _json_lines_faults(out, expected, PLAIN)


def _json_lines_faults(out: Path, expected: Mapping[str, Page], feature: Feature) -> list[str]:
    rows = [json.loads(line) for line in out.read_bytes().splitlines()]
    unfilled = verify.filled(rows, feature.columns, len(expected))
    return verify.titles_and_text(rows, expected) + unfilled


@dataclass(frozen=True)
class Wget:
    """It saves the files and extracts no text, over one connection at a time."""

    name: str = "wget"
    modules: Sequence[str] = ()

    def command(self, seeds: Path, out: Path) -> list[str]:
        command = [system_program("wget", package="wget"), "--no-config", "--quiet"]
        command += ["--recursive", "--level=inf", "--follow-tags=a,area", "--execute=robots=off"]
        command += [f"--input-file={seeds}", f"--directory-prefix={out}"]
        # It exits with 8 after a 404, and the manuals have broken links.
        return ["sh", "-c", '"$@" || [ $? = 8 ]', "sh", *command]

    def faults(self, out: Path, log: list[Request], expected: Mapping[str, Page]) -> list[str]:
        unsaved = [url for url in expected if not (out / unquote(url.partition("//")[2])).exists()]
        return verify.fault("pages not saved", unsaved)


def program(checkout: Path = CHECKOUT) -> list[str]:
    """The `fluxcrawl` command of a checkout. Another checkout may have its own environment."""
    own_python = checkout.absolute() / ".venv" / "bin" / "python"
    python = own_python if checkout != CHECKOUT and own_python.exists() else sys.executable
    return ["env", f"PYTHONPATH={checkout.absolute()}", str(python), "-P", "-m", "fluxcrawl"]


@dataclass(frozen=True)
class Fluxcrawl:
    name: str
    settings: Sequence[str]  # Each is key=value.
    feature: Feature = PLAIN  # What the output must show.
    checkout: Path = CHECKOUT
    check_archives: bool = True  # This takes longer than the crawl.
    modules: Sequence[str] = ("fluxcrawl", "warcio")

    @classmethod
    def with_feature(cls, feature: Feature, *settings: str, **fields: Any) -> "Fluxcrawl":
        """A crawl at full speed, named after the feature."""
        options = [*as_options(FULL_SPEED | feature.settings), *settings]
        fields = {"name": feature.name, "check_archives": feature is PLAIN} | fields
        return cls(settings=options, feature=feature, **fields)

    def command(self, seeds: Path, out: Path) -> list[str]:
        command = [*program(self.checkout), "crawl", "--seeds", str(seeds), "--out", str(out)]
        for setting in self.settings:
            command += ["-c", setting]
        return command

    def faults(self, out: Path, log: list[Request], expected: Mapping[str, Page]) -> list[str]:
        return [
            *verify.fetched_once(log),
            *verify.export(program(self.checkout), out, expected, self.feature),
            *(verify.warc_files(out) if self.check_archives else []),
        ]
