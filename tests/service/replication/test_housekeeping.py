"""A node's folder says whose it is, and what runs in the background outlives an error."""

import asyncio
import json

import pytest

from crawlstore.database import StoreError
from fluxcrawl.service.replication.compacted_topics import LogWriter
from fluxcrawl.service.replication.housekeeping import claim
from fluxcrawl.service.state.backends import make_state_store
from fluxcrawl.service.state.folder import ServiceFolder
from fluxcrawl.service.state.store import StateUnavailableError
from tests.service.test_state_store import Note
from topology.kafka.settings import KafkaSettings


@pytest.fixture
async def store(tmp_path):
    store = make_state_store("test", {"crawl.dir": str(tmp_path)})
    await store.open()
    yield store
    await store.close()


async def test_an_origin_of_a_later_format_or_of_none_is_refused(tmp_path, store):
    folder = ServiceFolder.of({"crawl.dir": str(tmp_path)})
    await claim(folder, store)
    await claim(folder, store)
    later = json.dumps(json.loads(folder.origin.read_text()) | {"format": 2})

    for text, words in ((later, "(?i)upgrade"), ("", "does not name a service")):
        folder.origin.write_text(text)
        with pytest.raises(StoreError, match=words):
            await claim(folder, store)


async def test_a_copy_of_the_state_store_goes_on_following_after_an_error(tmp_path, store, caplog):
    heard = asyncio.Event()

    def fragile(_kind, entry_id):
        assert entry_id != "first"
        heard.set()

    store.watch(fragile)
    other = make_state_store("test", {"crawl.dir": str(tmp_path)})
    await other.open()
    for name in ("first", "second"):
        await other.put(Note(id=name))
    await other.close()

    await asyncio.wait_for(heard.wait(), 10)
    assert "could not be followed" in caplog.text


async def test_a_receipt_that_another_cancelled_is_an_outage_and_ends_no_task(monkeypatch):
    async def send(*_, **__):
        receipt = asyncio.Future()
        receipt.cancel()
        return receipt

    settings = KafkaSettings.read({"topology.kafka.brokers": "127.0.0.1:1"})
    writer = LogWriter(settings, "never.opened", 1000)
    monkeypatch.setattr(writer._producer, "send", send)
    with pytest.raises(StateUnavailableError, match="broken off"):
        await writer.append([("key", b"")])
    await writer.close()
