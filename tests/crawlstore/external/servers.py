"""Each store's real server, and a look inside it that does not go through our code."""

import asyncio
import io
import json
import subprocess
import urllib.parse
import urllib.request
import uuid
from base64 import b64decode

import pytest
from warcio import ArchiveIterator

import bolts
from tests.command import free_port
from tests.conftest import unavailable
from tests.frontier_server.servers import SERVICE, ServerProcess
from tests.topology.kafka.broker import records


def service(name, directory):
    found = subprocess.run([*SERVICE, "path", name], capture_output=True, text=True, check=False)
    if found.returncode:
        unavailable(found.stderr.strip())
    port = free_port()
    return ServerProcess([*SERVICE, name, str(port), directory], port, directory, start_s=240)


def http(url, method="GET", body=None):
    headers = {"Accept": "application/json", "Content-Type": "application/json"}
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), headers, method=method
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        request, timeout=60
    ) as r:
        return r.read()


class Place:
    """A collection, table, topic or prefix of one test's own. `pages` lists its items."""

    has_text = readable = replaces = True

    def __init__(self, server):
        self.server = server
        self.own = f"t{uuid.uuid4().hex[:10]}"
        self.config = {"stores.connect.secs": 90, **self.settings()}

    def titles(self):
        return sorted((page["url"], page["title"]) for page in self.pages())


class Redis(Place):
    name = service = "redis"
    bolt, has_text = bolts.RedisBolt, False

    def settings(self):
        return {"redis.url": f"redis://{self.server.address}", "redis.prefix": f"{self.own}:"}

    def client(self):
        from redis import Redis

        return Redis("127.0.0.1", self.server.port)

    def pages(self):
        with self.client() as client:
            values = [client.hget(key, "json") for key in client.keys(f"{self.own}:page:*")]
        return [json.loads(value) for value in values if value]


class Mongo(Place):
    name = service = "mongodb"
    bolt = bolts.MongoBolt

    def settings(self):
        return {"mongodb.url": f"mongodb://{self.server.address}", "mongodb.collection": self.own}

    def client(self):
        from pymongo import MongoClient

        return MongoClient("127.0.0.1", self.server.port)

    def pages(self):
        with self.client() as client:
            return list(client.fluxcrawl[self.own].find())


class Kafka(Place):
    name = service = "kafka"
    bolt = bolts.KafkaTopicBolt

    def settings(self):
        where = {"kafka.brokers": self.server.address, "kafka.topic": self.own}
        return where | {"topology.kafka.partitions": 2}

    def pages(self):
        """As a consumer is told to read it: the newest record of each key."""
        found = sorted(
            records(self.server, self.own), key=lambda record: float(record.headers[0][1])
        )
        return [
            json.loads(value)
            for value in {record.key: record.value for record in found}.values()
            if value
        ]


class S3(Place):
    name, service, bolt = "s3", "seaweedfs", bolts.S3Bolt
    readable = replaces = False

    def settings(self):
        return {
            "s3.endpoint": f"http://{self.server.address}",
            "s3.bucket": "crawl",
            "s3.prefix": f"{self.own}/",
            "s3.access.key": "local-key",
            "s3.secret.key": "local-secret",
            "s3.batch.secs": 0.05,
        }

    def files(self):
        from obstore.store import S3Store

        client = S3Store(
            "crawl",
            endpoint=f"http://{self.server.address}",
            access_key_id="local-key",
            secret_access_key="local-secret",
            client_options={"allow_http": True},
        )
        names = [entry["path"] for entry in client.list(self.own).collect()]
        return {name: bytes(client.get(name).bytes()) for name in names}

    def pages(self):
        pages = []
        for file in self.files().values():
            for record in ArchiveIterator(io.BytesIO(file), check_digests="raise"):
                url, body = record.rec_headers["WARC-Target-URI"], record.content_stream().read()
                if url and b"<title>" in body:
                    title = body.partition(b"<title>")[2].partition(b"</title>")[0].decode()
                    pages.append({"url": url, "title": title, "body": body})
        return pages


class OpenSearch(Place):
    name = service = "opensearch"
    bolt, readable = bolts.OpenSearchBolt, False

    def settings(self):
        self.index = f"http://{self.server.address}/{self.own}"
        where = {"opensearch.addresses": f"http://{self.server.address}"}
        return where | {"opensearch.indexer.index.name": self.own}

    def pages(self):
        http(f"{self.index}/_refresh", "POST")
        hits = json.loads(http(f"{self.index}/_search?size=10000"))["hits"]["hits"]
        return [hit["_source"] | {"_id": hit["_id"]} for hit in hits]


class Solr(Place):
    name = service = "solr"
    bolt, readable = bolts.SolrBolt, False

    def settings(self):
        self.core = f"http://{self.server.address}/solr/{self.own}"
        self.create()
        return {"solr.indexer.url": self.core}

    def create(self, *changes):
        """Make the core like the server's own, with each (old, new) replaced in its files."""
        admin = f"http://{self.server.address}/solr/admin/cores?action="
        for core in json.loads(http(f"{admin}STATUS&indexInfo=false"))["status"].keys() - {"docs"}:
            http(f"{admin}UNLOAD&core={core}&deleteInstanceDir=true")  # A restart would load it.
        conf = self.server.directory / self.own / "conf"
        conf.mkdir(parents=True)
        for file in (self.server.directory / "docs" / "conf").iterdir():
            text = file.read_text()
            for old, new in changes:
                text = text.replace(old, new)
            (conf / file.name).write_text(text)
        http(f"{admin}CREATE&name={self.own}")

    def search(self, query):
        form = urllib.parse.urlencode({"q": query, "rows": 10000})
        return json.loads(http(f"{self.core}/select?{form}"))["response"]["docs"]

    def pages(self):
        http(f"{self.core}/update?softCommit=true", "POST", {"add": []})
        return [page | {"title": page["title"][0]} for page in self.search("*:*")]


class Cassandra(Place):
    name = service = "cassandra"
    bolt = bolts.CassandraBolt

    def settings(self):
        copies = "{'class': 'SimpleStrategy', 'replication_factor': 1}"
        self.execute(f"CREATE KEYSPACE IF NOT EXISTS fluxcrawl WITH replication = {copies}")
        where = {"cassandra.hosts": "127.0.0.1", "cassandra.port": self.server.port}
        return where | {"cassandra.table": self.own}

    def execute(self, statement):
        from cassandra.cluster import Cluster

        with Cluster(["127.0.0.1"], self.server.port) as cluster:
            return list(cluster.connect().execute(statement, timeout=60))

    def pages(self):
        rows = self.execute(f"SELECT page, body FROM fluxcrawl.{self.own}")
        return [json.loads(row.page) | {"body": row.body} for row in rows]


class HBase(Place):
    name = service = "hbase"
    bolt = bolts.HBaseBolt

    def settings(self):
        return {"hbase.url": f"http://{self.server.address}", "hbase.table": self.own}

    def pages(self):
        pages = []
        for row in json.loads(http(f"http://{self.server.address}/{self.own}/*"))["Row"]:
            cells = {b64decode(cell["column"]): b64decode(cell["$"]) for cell in row["Cell"]}
            pages.append(json.loads(cells[b"page:json"]) | {"body": cells[b"page:body"]})
        return pages


KINDS = [Redis, Mongo, S3, Kafka, Solr, OpenSearch, Cassandra, HBase]


def on(*kinds):
    """Run a test on these stores. All tests of one server share a test process."""
    cases = []
    for kind in kinds:
        marks = [pytest.mark.xdist_group(kind.name)]
        marks += [pytest.mark.heavy, pytest.mark.timeout(600)] if KINDS.index(kind) > 4 else []
        cases.append(pytest.param(kind, marks=marks, id=kind.name))
    return pytest.mark.parametrize("place", cases, indirect=True)


def aside(function, *arguments):
    """For a call that blocks, or runs an event loop of its own."""
    return asyncio.to_thread(function, *arguments)
