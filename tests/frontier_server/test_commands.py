"""`fluxcrawl frontier ...` as an operator uses it, and the Java client against our server."""

import gzip
import http.client
import json
import os
import re
import subprocess

import pytest

from fluxcrawl.cli import main
from frontier_server.sqlite.store import SqliteFrontierStore
from tests.frontier_server.servers import SERVICE, free_port, java_client, java_server, our_server

KNOWN = {
    "known": {
        "info": {"url": "http://As.Is/", "key": "k", "metadata": {"a": {"values": ["1", "é"]}}},
        "refetchableFromDate": "2000000000",
    }
}
SEEDS = f"""\
# A comment
HTTP://WWW.Example.COM:80/a#top
https://my_site.example/\tlang=en\tlang=de
not a url
{json.dumps(KNOWN)}
{{"known": {{"info": {{"url": "http://done.example/", "crawlID": "other"}}}}}}
{{"discovered": 5}}
{{"discovered": {{"info": {{"url": "http:///"}}}}}}
{{broken
http://www.example.com/a
"""


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with our_server(tmp_path_factory.mktemp("commands") / "frontier") as server:
        yield server


@pytest.fixture
def server(shared_server, run):
    yield shared_server
    for crawl in json.loads(run(shared_server, "stats", "--json").out)["crawls"]:
        run(shared_server, "delete", "--all", "--crawl-id", crawl)


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr(
        "fluxcrawl.cli.logs.configure", lambda *_: None
    )  # Leave pytest its handlers.

    def run(server, *arguments, code=0):
        address = getattr(server, "address", server)
        try:
            outcome = main(["frontier", *map(str, arguments), "--address", address])
        except SystemExit as usage:
            outcome = usage.code
        output = capsys.readouterr()
        assert outcome == code, output
        return output

    return run


@pytest.fixture
def seeds(tmp_path):
    (tmp_path / "seeds.txt").write_text(SEEDS)
    return tmp_path / "seeds.txt"


def records(dump):
    items = [json.loads(line)["known"] for line in dump.splitlines()]
    return sorted(items, key=lambda item: item["info"]["url"])


def test_inject_lists_bad_lines_and_takes_the_rest(server, run, seeds):
    output = run(server, "inject", seeds)
    assert output.out == "2 new, 1 already known, 2 updated, 4 bad\n"
    assert [line.split(":")[1] for line in output.err.splitlines()] == ["4", "7", "8", "9"]
    as_is, done, plain, tabbed = records(run(server, "dump").out)
    assert as_is == KNOWN["known"] | {"info": KNOWN["known"]["info"] | {"crawlID": "DEFAULT"}}
    assert "refetchableFromDate" not in done
    assert (plain["info"]["url"], plain["info"]["key"]) == (
        "http://www.example.com/a",
        "www.example.com",
    )
    assert tabbed["info"]["metadata"] == {
        "depth": {"values": ["0"]},
        "lang": {"values": ["en", "de"]},
    }


def test_inject_follows_the_crawls_settings(server, run, seeds):
    settings = ["-c", "partition.url.mode=byDomain", "-c", "urlfrontier.batch.size=0"]
    run(server, "inject", seeds, "-c", "urlfrontier.crawlid=news", *settings)
    assert run(server, "queues", "--crawl-id", "news").out.split() == [
        "example.com",
        "my_site.example",
    ]


def test_looking_and_steering(server, run, seeds):
    run(server, "inject", seeds)
    assert "scheduled      3\n" in run(server, "stats").out
    assert json.loads(run(server, "stats", "--key", "k", "--json").out)["scheduled"] == 1
    assert run(server, "urls", "--key", "k").out == "http://As.Is/\t2033-05-18T03:33:20Z\n"
    assert run(server, "urls", "--crawl-id", "other").out == "http://done.example/\tcompleted\n"
    assert run(server, "urls", "--contains", "EXAMPLE", "--ignore-case", "--count").out == "2\n"
    assert len(records(run(server, "urls", "--json", "--limit", 2).out)) == 2
    run(server, "pause")
    assert "paused         yes" in run(server, "stats").out
    run(server, "resume")
    assert "paused         no" in run(server, "stats").out
    run(server, "block", "k", 60)
    assert "k" not in run(server, "queues").out.split()
    assert "k" in run(server, "queues", "--all").out.split()
    assert "has no queue 'typo'" in run(server, "delay", "typo", 5).err
    run(server, "delay", "k", 2.5)
    run(server, "limit", "k", 7)
    with SqliteFrontierStore(server.directory, read_only=True) as store:
        assert next(store.queue_sizes()).delay_s == 3
    assert "Deleted 0 URLs" in run(server, "delete", "--all", "--older-than", 1).out
    assert "Deleted 1 URLs" in run(server, "delete", "--key", "k").out
    assert "Deleted 2 URLs" in run(server, "delete", "--all").out


@pytest.mark.parametrize("other_server", [our_server, java_server])
def test_dump_and_inject_move_a_crawl_there_and_back(server, run, seeds, tmp_path, other_server):
    run(server, "inject", seeds)
    run(server, "dump", "-o", tmp_path / "dump.gz")
    with other_server(tmp_path / "other") as other:
        run(other, "inject", tmp_path / "dump.gz")
        moved = records(run(other, "dump").out)
    assert moved == records(gzip.decompress((tmp_path / "dump.gz").read_bytes()))
    assert len(moved) == 4


def test_mistakes_get_a_message_and_an_exit_code(server, run, tmp_path):
    nobody = f"127.0.0.1:{free_port()}"
    assert f"cannot reach the frontier at {nobody}" in run(nobody, "stats", code=1).err
    assert "cannot read" in run(server, "inject", tmp_path / "absent", code=2).err
    assert "No such file" in run(server, "dump", "-o", tmp_path / "no" / "dump", code=1).err
    assert "not a number of seconds" in run(server, "delay", "a", "soon", code=2).err
    assert "--key --all is required" in run(server, "delete", code=2).err
    assert "Write HOST:PORT" in run("a:b", "stats", code=2).err
    assert "already in use" in run(server, "serve", "--dir", tmp_path, code=1).err
    assert "is in use" in run(nobody, "serve", "--dir", server.directory, code=1).err
    (tmp_path / "policy.yaml").write_text("\nfrontier.queues:\n  a.example: {dealy: 1}\n")
    refusal = run(nobody, "serve", "--dir", tmp_path, "--conf", tmp_path / "policy.yaml", code=2)
    assert "policy.yaml:2: frontier.queues: a.example" in refusal.err


def test_the_server_has_metrics_and_stops_cleanly(run, seeds, tmp_path):
    port = free_port()
    with our_server(tmp_path / "frontier", "-c", f"metrics.address={port}") as server:
        run(server, "inject", seeds)
        scraper = http.client.HTTPConnection("127.0.0.1", port)
        scraper.request("GET", "/metrics")
        page = scraper.getresponse().read().decode()
        scraper.close()
        assert server.stop() == 0
    assert 'fluxcrawl_frontier_server_urls{state="scheduled"} 3.0' in page
    assert 'fluxcrawl_frontier_server_puts_total{status="SKIPPED"} 1.0' in page
    assert "Traceback" not in server.log.read_text()


def test_the_java_client_works_against_our_server(server, run, tmp_path):
    (tmp_path / "seeds").write_text(f"http://a/1\nhttp://a/2\n{json.dumps(KNOWN)}\n")
    java_client(server, "PutURLs", "-f", tmp_path / "seeds", "-b", "100")
    assert "http://a/1" in java_client(server, "GetURLs")
    java_client(server, "DumpURLs", "-o", tmp_path / "dump")
    assert records((tmp_path / "dump").read_text()) == records(run(server, "dump").out)
    assert run(server, "inject", tmp_path / "dump").out.endswith("3 updated, 0 bad\n")


def test_the_service_script_names_what_cannot_be_had_and_still_succeeds(tmp_path):
    bare = {"PATH": os.devnull, "FLUXCRAWL_SERVICES": str(tmp_path)}

    def service(*arguments):
        return subprocess.run(
            [*SERVICE, *arguments], env=bare, capture_output=True, text=True, check=False
        )

    fetched = service("fetch")
    left_out = set(re.findall(r"(?m)^(\S+): left out", fetched.stdout))
    assert (fetched.returncode, len(left_out - {"pywb"})) == (0, 8)  # pywb needs only Python.
    started = service("urlfrontier", str(free_port()), tmp_path)
    assert started.returncode == 1
    assert "Run `scripts/service fetch`, or set URLFRONTIER_JAR" in started.stderr
    (tmp_path / "urlfrontier-service-2.4.jar").touch()
    assert service("path", "urlfrontier-old").stdout.endswith("2.4.jar\n")
