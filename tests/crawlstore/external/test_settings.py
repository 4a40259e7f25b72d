import subprocess
import sys

import pytest

import bolts
from crawlstore.external.opensearch import OpenSearchSettings, OpenSearchStore
from tests.command import ROOT
from tests.crawlstore.external.driving import document
from topology.components import settings_class
from topology.settings import SettingsError

EXAMPLE = ROOT / "configs" / "examples" / "stores.flux"
KEYS = {"s3.bucket": "b", "s3.access.key": "a", "s3.secret.key": "s"}
ZOOKEEPER = {"solr.indexer.zkhost": "h:9983"}


@pytest.mark.parametrize(
    ("bolt", "config", "key"),
    [
        (bolts.RedisBolt, {}, "redis.url"),
        (bolts.MongoBolt, {"mongodb.url": "me:hunter2@localhost"}, "mongodb.url"),
        (bolts.KafkaTopicBolt, {"kafka.brokers": "localhost"}, "kafka.brokers"),
        (bolts.KafkaTopicBolt, {"kafka.brokers": "h:1", "kafka.topic": "a b"}, "kafka.topic"),
        (bolts.S3Bolt, {"s3.bucket": "b"}, "s3.access.key"),
        (bolts.S3Bolt, KEYS | {"s3.secret.key": "hunter2\n"}, "s3.access.key"),
        (bolts.S3Bolt, KEYS | {"s3.bucket": "s3://b/c"}, "s3.bucket"),
        (bolts.S3Bolt, KEYS | {"s3.endpoint": "localhost:8333"}, "s3.endpoint"),
        (bolts.HBaseBolt, {"hbase.url": "http://h", "hbase.table": "../a"}, "hbase.table"),
        (bolts.SolrBolt, {"solr.indexer.url": "http://me:hunter2@h/solr/a"}, "solr.indexer.url"),
        (bolts.SolrBolt, ZOOKEEPER, "solr.indexer.zkhost"),
        (bolts.SolrBolt, ZOOKEEPER | {"solr.indexer.url": "http://h/a"}, "solr.indexer.zkhost"),
        (bolts.CassandraBolt, {"cassandra.hosts": "h:9042"}, "cassandra.hosts"),
        (bolts.CassandraBolt, {"cassandra.hosts": "h", "cassandra.table": 'a"'}, "cassandra.table"),
        (
            bolts.OpenSearchBolt,
            {"opensearch.addresses": "http://me:hunter2@h"},
            "opensearch.addresses",
        ),
    ],
)
def test_a_bad_setting_is_refused_by_its_key(bolt, config, key, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    with pytest.raises(SettingsError) as raised:
        settings_class(bolt).read(config)
    assert [problem.key for problem in raised.value.problems] == [key]
    assert "hunter2" not in str(raised.value)


def test_the_indexers_own_addresses_come_first():
    config = {
        "opensearch.addresses": "http://a",
        "opensearch.indexer.addresses": "http://b,http://c",
    }
    assert settings_class(bolts.OpenSearchBolt).read(config).addresses == ["http://b", "http://c"]


def test_a_blacklisted_page_is_a_deletion_for_a_search_server():
    store = OpenSearchStore(OpenSearchSettings(address_list=("http://127.0.0.1",)))
    plain, listed = (
        store.item(document("a", metadata=metadata), "DEFAULT", 1)
        for metadata in ({}, {"blacklisted": ["url"]})
    )
    assert plain.value
    assert listed == plain._replace(value=None)


def test_the_example_is_sound(command):
    assert "local-secret" not in command("check", EXAMPLE).out


def test_wiring_that_would_delete_or_never_write_is_refused(command, tmp_path):
    flux = tmp_path / "wrong.flux"
    flux.write_text(EXAMPLE.read_text().replace("from: parser", "from: spout"))
    refused = command("check", flux, "-c", "s3.batch.secs=100", expect=2).err
    assert "'mongodb' would delete every URL that 'spout' sends" in refused
    assert "s3.batch.secs must be at most 30" in refused


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_a_missing_extra_gives_its_install_command():
    run = python(
        f"import sys; sys.modules['pymongo'] = None; sys.argv[1:] = 'check', {str(EXAMPLE)!r}\n"
        "import runpy; runpy.run_module('fluxcrawl', run_name='__main__')"
    )
    assert (run.returncode, "pip install 'pymongo" in run.stderr) == (2, True)


def test_no_driver_is_imported_until_its_store_is_opened():
    drivers = {"aiokafka", "cassandra", "obstore", "pymongo", "redis"}
    run = python(f"import sys, bolts.stores; print(sorted({drivers} & sys.modules.keys()))")
    assert run.stdout == "[]\n"
