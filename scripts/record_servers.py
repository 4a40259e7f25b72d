"""Records what this release stores in Redis, MongoDB and Kafka. `record_release` calls it."""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.command import FAST, fluxcrawl
from tests.crawlstore.external.servers import Kafka, Mongo, Redis, service
from tests.frontier_server.servers import ServerProcess
from tests.releases import servers
from tests.releases.asking import LOGIN, SITE
from tests.web import Site, page, slowly

EXTRACTORS = {"titles": {"fields": {"title": "title"}}}
DECADES_S = 60 * 365 * 86400


def known(url: str, due: int, crawl: str = "DEFAULT") -> str:
    info = {"url": url, "key": url.split("/")[2], "crawlID": crawl}
    return json.dumps({"known": {"info": info, "refetchableFromDate": str(due)}})


URLS = (
    "https://open.example/",
    "https://open.example/urgent\tpriority=10\tlang=en",
    known("https://open.example/done", 0),
    known("https://open.example/later", 5_000_000_000, crawl="news"),
    "https://blocked.example/",
    "https://delayed.example/1",
    "https://delayed.example/2",
    known("https://limited.example/done", 0),
    "https://limited.example/over",
)
RULES = (
    ("block", "blocked.example", DECADES_S),
    ("delay", "delayed.example", DECADES_S),
    ("limit", "limited.example", 1),
)


def record_frontier(redis: ServerProcess) -> dict[str, Any]:
    with servers.frontier_on(redis, "frontier:") as frontier:
        address = "--address", frontier.address
        fluxcrawl("frontier", "inject", "-", *address, input="\n".join(URLS))
        for rule in RULES:
            fluxcrawl("frontier", *rule, *address)
        return {
            "answers": servers.listed(frontier),
            "redis": servers.dump_redis(redis, "frontier:"),
        }


def record_store(place: Any, folder: Path) -> dict[str, Any]:
    flux = {
        "includes": [{"resource": True, "file": "/crawler.flux"}],
        "config": place.config | {"extractors": EXTRACTORS, "topology.workers": 1},
        "bolts": [{"id": "external", "className": f"bolts.{place.bolt.__name__}"}],
        "streams": [{"from": "parser", "to": "external", "grouping": {"type": "SHUFFLE"}}],
    }
    (folder / "store.flux").write_text(json.dumps(flux))
    fluxcrawl("crawl", f"{SITE}/", "--out", place.name, "--flux", "store.flux", *FAST, cwd=folder)
    return {"answers": servers.exported(place), "stored": servers.dump_store(place)}


def record_cluster(
    site: Site, redis: ServerProcess, broker: ServerProcess, folder: Path
) -> dict[str, Any]:
    """Kills a node that has a finished job, a running one with a password, and a crawl request."""
    site.pages["/members/"] = slowly(page(), 600)
    cluster = servers.KafkaService(folder, broker)
    with servers.frontier_on(redis, "cluster:") as frontier, cluster.node(frontier) as node:
        api = node.new_client("birders")
        finished = api.create(f"{SITE}/", extractors=EXTRACTORS)
        api.wait_for(finished)
        answers = servers.finished_job(api, finished)
        running = api.create(f"{SITE}/members/", config=LOGIN)
        site.web.wait_until(lambda: "/members/" in site.paths)
        asked = {"url": f"{SITE}/members/", "notification": f"{SITE}/hook"}
        request = api.call("POST", "/crawl-requests", json=asked | {"deadline": time.time() + 60})
    topics = {kind: servers.dump_topic(broker, topic) for kind, topic in cluster.topics.items()}
    # A heartbeat describes the machine, and is forgotten within an hour.
    topics["jobs"] = [record for record in topics["jobs"] if not record["key"].startswith("node/")]
    return {
        "client": {
            "key": api.key,
            "finished": finished,
            "running": running,
            "request": request["id"],
        },
        "answers": answers,
        "topics": topics,
        "redis": servers.dump_redis(redis, "cluster:"),
    }


def record_servers() -> dict[str, Any]:
    """The samples, by the names of their files."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        service("redis", Path(scratch, "redis-server")) as redis,
        service("mongodb", Path(scratch, "mongodb-server")) as mongodb,
        service("kafka", Path(scratch, "broker")) as broker,
        servers.serving() as site,
    ):
        places = map(servers.place_on, (Redis, Mongo, Kafka), (redis, mongodb, broker))
        return {
            "frontier.json": record_frontier(redis),
            **{f"store-{place.name}.json": record_store(place, Path(scratch)) for place in places},
            "cluster.json": record_cluster(site, redis, broker, Path(scratch)),
        }
