"""Asks a release's stored folders what they hold. Recording and testing both go through this."""

import contextlib
import csv
import fcntl
import io
import json
import os
import re
import tempfile
from pathlib import Path

import pytest

from fluxcrawl import open as open_crawl
from tests.command import export, fluxcrawl, settings
from tests.service.serving import Service, eventually
from tests.web import Reply, Web

# A folder keeps its URLs, so the site must come back at the same address.
HOST, PORT = "127.0.10.1", 18190
SITE = f"http://{HOST}:{PORT}"
SETTINGS = "--conf", "settings.yaml"
PASSWORD = {"http.basicauth.password": "hunter2hunter2"}
LOGIN = {"http.basicauth.user": "ann", **PASSWORD, "http.credentials.allow.insecure": True}
AUTHORIZATION = "Basic YW5uOmh1bnRlcjJodW50ZXIy"
SPIDER = "--out", "shop", "--parse", "spider.py:listing"
_NO_LIMIT = "-c", "crawl.max.pages=null"
_LASTING = "url", "status", "http_status", "error", "title", "text", "duplicate_of"
# Of these fields of a search result, only the types are promised.
_FREE = {"score": float, "snippet": str, "highlights": list}


@contextlib.contextmanager
def serving(release):
    pages = json.loads((release / "site.json").read_text())
    with at_recorded_address({path: Reply(**reply) for path, reply in pages.items()}) as site:
        yield site


@contextlib.contextmanager
def at_recorded_address(pages):
    """The samples name this address, so the test processes take turns at it."""
    with Path(tempfile.gettempdir(), f"fluxcrawl-tests-{os.getuid()}-{PORT}.lock").open(
        "w"
    ) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with contextlib.closing(Web()) as web:
            yield web.site(pages, host=HOST, port=PORT)


def answer(release, command):
    """What the command gives, as data, so that layout and wording are free to change."""
    with tempfile.TemporaryDirectory() as tree:
        words = [tree if word == "TREE" else word for word in command.split()]
        text = fluxcrawl(*words, cwd=release).stdout
        if "TREE" in command:
            files = sorted(it for it in Path(tree).rglob("*") if it.is_file())
            return {it.relative_to(tree).as_posix(): it.read_text() for it in files}
    if words[0] == "status":
        return dict(re.findall(r"^  (\S+(?: \S+)*)  +(\d+)$", text, re.MULTILINE))
    if words[0] == "check":
        return dict.fromkeys(re.findall(r"\bmentions\.\w+", text), True)
    if "csv" in words:
        return list(csv.DictReader(io.StringIO(text)))
    return [json.loads(line) for line in text.splitlines()]


def resumed_crawl(release):
    with serving(release) as site:
        fluxcrawl("crawl", "--out", "crawl", *SETTINGS, *_NO_LIMIT, cwd=release)
    fluxcrawl("index", "crawl", cwd=release)
    hits = {word: answer(release, f"search crawl {word} --json") for word in ("walks", "sleeps")}
    return {
        "requests": sorted(site.paths),
        "sessions": _sessions(site),
        "rows": _lasting(export(release / "crawl")),
        "hits": {word: [it["url"] for it in found] for word, found in hits.items()},
    }


def resumed_spider(release):
    """It is given only its code and its password. The folder has its other settings."""

    def records():
        return sorted(map(repr, open_crawl(release / "shop").records()))

    before = records()
    with serving(release) as site:
        fluxcrawl("crawl", *SPIDER, *settings(PASSWORD), *_NO_LIMIT, cwd=release)
    hits = [hit for hit in site.hits if hit.path in site.paths]
    return {
        "before": before,
        "requests": [[hit.method, hit.path, hit.body.decode()] for hit in hits],
        "sessions": _sessions(site),
        "after": records(),
    }


def restarted_service(release, key, job):
    """What a client finds of its job, and what happens once it has added a seed."""
    with serving(release) as site, Service(release / "service") as service:
        api, path = service.client(key), f"/jobs/{job}"
        found = {
            "jobs": [{it: job[it] for it in ("id", "name", "state")} for job in api.items("/jobs")],
            "rows": api.export(job),
            "records": api.items(f"{path}/records/birds"),
            "hits": [it["url"] for it in api.items(f"{path}/search", q="fish")],
        }
        api.call("POST", f"{path}/seeds", json={"seeds": [f"{SITE}/rivers/dipper"]})
        eventually(lambda: site.paths)
        api.wait_for(job)
        later = _lasting(api.export(job))
        return found | {"requests": sorted(site.paths), "sessions": _sessions(site), "later": later}


def _sessions(site):
    """The cookies and the password that each page was requested with."""
    return {
        hit.path: [hit.headers.get("Cookie"), hit.headers.get("Authorization")]
        for hit in site.hits
        if hit.path in site.paths
    }


def _lasting(rows):
    return [{name: row[name] for name in _LASTING} for row in rows.values()]


def narrowed(now, recorded):
    """`now` without the fields that were added after `recorded`, and with numbers that round."""
    if isinstance(now, dict) and isinstance(recorded, dict):
        if "snippet" in recorded:
            now = now | {it: recorded[it] for it in _FREE if isinstance(now.get(it), _FREE[it])}
        return {key: narrowed(now[key], it) for key, it in recorded.items() if key in now}
    if isinstance(now, list) and isinstance(recorded, list) and len(now) == len(recorded):
        return list(map(narrowed, now, recorded))
    return pytest.approx(now) if isinstance(now, float) else now
