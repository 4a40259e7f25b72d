"""The contestants: how each is started, and how its results are checked."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import unquote

from benchmarks import verify
from benchmarks.expected import Page
from benchmarks.nginx import Request
from benchmarks.prerequisites import CHECKOUT, system_program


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

    def command(self, seeds: Path, out: Path) -> list[str]:
        script = Path(__file__).with_name("peers") / self.script
        return [sys.executable, str(script), str(seeds), str(out), *self.arguments]

    def faults(self, out: Path, log: list[Request], expected: Mapping[str, Page]) -> list[str]:
        rows = [json.loads(line) for line in out.read_bytes().splitlines()]
        return verify.titles_and_text(rows, expected)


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


@dataclass(frozen=True)
class Fluxcrawl:
    name: str
    settings: Sequence[str]  # Each is key=value.
    modules: Sequence[str] = ("fluxcrawl", "warcio")
    checkout: Path = CHECKOUT

    @property
    def program(self) -> list[str]:
        """The `fluxcrawl` command of the checkout, in its own environment if it has one."""
        checkout = self.checkout.absolute()
        own_python = checkout / ".venv" / "bin" / "python"
        python = own_python if checkout != CHECKOUT and own_python.exists() else sys.executable
        return ["env", f"PYTHONPATH={checkout}", str(python), "-P", "-m", "fluxcrawl"]

    def command(self, seeds: Path, out: Path) -> list[str]:
        command = [*self.program, "crawl", "--seeds", str(seeds), "--out", str(out)]
        for setting in self.settings:
            command += ["-c", setting]
        return command

    def faults(self, out: Path, log: list[Request], expected: Mapping[str, Page]) -> list[str]:
        return [*verify.fetched_once(log), *verify.export(out, expected), *verify.warc_files(out)]
