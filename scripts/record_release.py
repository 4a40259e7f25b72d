"""Records in tests/releases/VERSION what this release offers and stores, for later ones to keep.

python -m scripts.record_release
"""

import argparse
import json
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from scripts.record_servers import record_servers
from tests.command import FAST, ROOT, fluxcrawl, settings
from tests.operations.watching import PROJECT
from tests.releases import asking, offers
from tests.releases.asking import LOGIN, SETTINGS, SITE, SPIDER
from tests.service.serving import Service

HERON = "The heron stands still in the shallows until a fish forgets that it is there."
FIRST_RUN_URLS = 8
EXTRACTORS = {"birds": {"each": ".bird", "fields": {"name": "h1", "fact": "p"}}}
CONFIG = {
    "topology.workers": 1,
    "fetcher.server.delay": 0,
    "content.duplicates": "near",
    "content.markdown": True,
    "traps.max.files.per.directory": 3,
    "extractors": EXTRACTORS,
}
COMMANDS = (
    "status crawl",
    "export crawl",
    "export crawl --format csv --columns url,status,title,text",
    "export crawl --records birds",
    "export crawl --links",
    "export crawl --broken-links",
    "export crawl --since 2020-01-01",
    "export crawl --raw",
    "export crawl --mirror TREE",
    "export crawl --markdown TREE",
    "search crawl heron --json",
    f"rank crawl {SITE}/birds/heron --json",
    "export shop --records detail",
    "check bundle.zip",
)


def html(title: str, text: str, *links: str) -> dict[str, str]:
    anchors = "".join(f'<li><a href="{link}">{link.strip("/") or "home"}</a>' for link in links)
    main = f'<main class="bird"><h1>{title}</h1><p>{text}</p></main>'
    return {"body": f"<!doctype html><title>{title}</title>{main}<ul>{anchors}</ul>"}


# The first run stops before the links on /rivers/. Whether the second gets them right depends on
# what the folder remembers: a page's fingerprint, and that /birds/ has had its three files.
PAGES = {
    "/robots.txt": {"body": "User-agent: *\nDisallow: /nests/\n", "content_type": "text/plain"},
    "/": html(
        *("Birds", "A made-up site, with café prices in €."),
        *("/birds/heron", "/birds/heron-again", "/birds/swift", "/old/", "/dodo/", "/nests/"),
        "/rivers/",
    )
    | {"headers": {"Set-Cookie": "visitor=1"}},
    "/birds/heron": html("Heron", HERON, "/"),
    "/birds/heron-again": html("Heron", HERON, "/"),
    "/birds/swift": html("Swift", "The swift eats, drinks and sleeps on the wing.", "/"),
    "/birds/wren": html("Wren", "The wren has the loudest song for its size."),
    "/old/": {"status": 301, "headers": {"Location": "/birds/heron"}},
    "/rivers/": html("Rivers", "Who lives by water.", "/rivers/dipper", "/rivers/heron", "/a.png"),
    "/rivers/dipper": html("Dipper", "The dipper walks under water.", "/", "/birds/wren"),
    "/rivers/heron": html("Heron", HERON, "/"),
    "/shop/": html("Shop", "For birds.", "/shop/seeds") | {"headers": {"Set-Cookie": "basket=7"}},
    "/shop/seeds": html("Seeds", "A kilogram."),
    "/shop/stock": {"body": '{"left": 3}', "content_type": "application/json"},
}


def store_crawl(release: Path) -> None:
    with asking.serving(release):
        limit = "--max-pages", FIRST_RUN_URLS
        fluxcrawl("crawl", f"{SITE}/", "--out", "crawl", *limit, *SETTINGS, cwd=release)
    listed = "-c", f"blacklist.urls={SITE}/birds/swift"
    fluxcrawl("process", "crawl", "links", "blacklist", *listed, cwd=release)
    fluxcrawl("rank", "crawl", cwd=release)
    fluxcrawl("index", "crawl", cwd=release)


def store_spider(release: Path) -> None:
    shutil.copy(ROOT / "tests/releases/spider.py", release)
    flags = "--max-pages", 2, *FAST, *settings(LOGIN | {"topology.workers": 1})
    with asking.serving(release):
        fluxcrawl("crawl", f"{SITE}/shop/", *SPIDER, *flags, cwd=release)
    shutil.rmtree(release / "__pycache__", ignore_errors=True)


def store_bundle(release: Path) -> None:
    with tempfile.TemporaryDirectory() as project:
        for file in (ROOT / "configs/examples").glob("mentions.*"):
            shutil.copy(file, project)
        fluxcrawl("bundle", "mentions.flux", "-o", release / "bundle.zip", cwd=project)


def store_service(release: Path) -> dict[str, str]:
    """Returns a client's key, and the id of its job. The folder keeps its `secret.key`."""
    with asking.serving(release), Service(release / "service") as service:
        api = service.new_client("birders")
        job = api.create(
            f"{SITE}/", name="birds", limits={"depth": 1}, extractors=EXTRACTORS, config=LOGIN
        )
        api.wait_for(job)
        service.process.terminate()
        service.finish()
    return {"key": api.key, "job": job}


def settle(release: Path) -> None:
    """Fold in the logs that SQLite's readers leave behind."""
    for path in release.rglob("*.sqlite"):
        with closing(sqlite3.connect(path)) as sql:
            sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def on_a_copy(release: Path, ask: Callable[..., Any], *args: str, **named: str) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        return ask(shutil.copytree(release, Path(folder, "copy")), *args, **named)


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def record(release: Path) -> None:
    (release / "offered.txt").write_text("\n".join(offers.offered()) + "\n")
    write_json(release / "site.json", PAGES)
    write_json(release / "settings.yaml", {"config": CONFIG})
    store_crawl(release)
    store_spider(release)
    store_bundle(release)
    client = store_service(release)
    settle(release)
    answers = {
        "commands": {command: on_a_copy(release, asking.answer, command) for command in COMMANDS},
        "resumed": on_a_copy(release, asking.resumed_crawl),
        "spider": on_a_copy(release, asking.resumed_spider),
        "client": client,
        "service": on_a_copy(release, asking.restarted_service, **client),
    }
    write_json(release / "answers.json", answers)
    for name, sample in record_servers().items():
        write_json(release / name, sample)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replace", action="store_true", help="only until the release is out")
    target = ROOT / "tests/releases" / PROJECT["project"]["version"]
    if not parser.parse_args().replace and target.exists():
        sys.exit(f"{target} exists. Raise the version in pyproject.toml, or add --replace.")
    with tempfile.TemporaryDirectory() as draft:
        record(Path(draft))
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir()
        for made in Path(draft).iterdir():
            shutil.move(made, target)
    print(f"Recorded {target}")


if __name__ == "__main__":
    main()
