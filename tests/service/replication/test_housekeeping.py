"""A node's folder says whose it is, and what runs in the background outlives a mishap."""

import asyncio
import json

import pytest

from crawlstore.database import StoreError
from fluxcrawl.service.folder import ServiceFolder
from fluxcrawl.service.replication.compacted_topics import LogWriter
from fluxcrawl.service.replication.housekeeping import claim
from fluxcrawl.service.state.backends import make_board
from fluxcrawl.service.state.store import BoardUnavailableError
from tests.service.test_state_store import Note
from topology.kafka.settings import KafkaSettings


@pytest.fixture
async def board(tmp_path):
    board = make_board("test", {"crawl.dir": str(tmp_path)})
    await board.open()
    yield board
    await board.close()


async def test_an_origin_of_a_later_format_or_of_none_is_refused(tmp_path, board):
    folder = ServiceFolder.of({"crawl.dir": str(tmp_path)})
    await claim(folder, board)
    await claim(folder, board)
    later = json.dumps(json.loads(folder.origin.read_text()) | {"format": 2})

    for text, words in ((later, "(?i)upgrade"), ("", "does not name a service")):
        folder.origin.write_text(text)
        with pytest.raises(StoreError, match=words):
            await claim(folder, board)


async def test_a_copy_of_the_board_goes_on_following_after_an_error(tmp_path, board, caplog):
    heard = asyncio.Event()

    def fragile(_kind, entry_id):
        assert entry_id != "first"
        heard.set()

    board.watch(fragile)
    other = make_board("test", {"crawl.dir": str(tmp_path)})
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
    with pytest.raises(BoardUnavailableError, match="broken off"):
        await writer.append([("key", b"")])
    await writer.close()
