"""What every state store promises, whether it is kept in SQLite or in Kafka."""

import asyncio
import contextlib
import uuid

import pytest

from fluxcrawl.service.state.backends import make_state_store
from fluxcrawl.service.state.store import StateEntry


class Note(StateEntry, frozen=True, kw_only=True):
    kind = "note"
    text: str = ""


class Other(StateEntry, frozen=True, kw_only=True):
    kind = "other"


@pytest.fixture(params=["sqlite", pytest.param("kafka", marks=pytest.mark.xdist_group("kafka"))])
def opened(request, tmp_path, secret_key):
    """Each use is one more process's copy of the same state store."""
    name, config = uuid.uuid4().hex, {"crawl.dir": str(tmp_path)}
    if request.param == "kafka":
        config["topology.kafka.brokers"] = request.getfixturevalue("broker").address

    @contextlib.asynccontextmanager
    async def copy():
        store = make_state_store(name, config)
        await store.open()
        try:
            yield store
        finally:
            await store.close()

    return copy


def test_a_write_is_seen_at_once_here_and_after_a_sync_elsewhere(opened):
    async def scenario():
        async with opened() as writer, opened() as reader:
            for number in range(50):
                note = Note(id="a/b é", text=str(number))
                await writer.put(note)
                assert writer.get(Note, note.id) == note
                await reader.sync()
                assert reader.get(Note, note.id) == note
            await reader.delete(Note, note.id)
            await writer.sync()
            assert not writer.all(Note)

    asyncio.run(scenario())


def test_syncs_that_overlap_each_see_the_write_before_them(opened):
    async def scenario():
        async with opened() as writer, opened() as reader:

            async def converse(name):
                for number in range(10):
                    await writer.put(Note(id=name, text=str(number)))
                    await reader.sync()
                    assert reader.get(Note, name).text == str(number)

            await asyncio.gather(*map(converse, "abcdefgh"))

    asyncio.run(scenario())


def test_a_new_copy_has_the_last_of_each_entry_and_keeps_kinds_apart(opened):
    large = Note(id="large", text="x" * 3_000_000)

    async def scenario():
        async with opened() as store:
            for entry in (Note(id="a"), Note(id="a", text="new"), Note(id="b"), Other(id="b")):
                await store.put(entry)
            await store.put(large)
            await store.delete(Note, "b")
            await store.delete(Note, "never there")
        async with opened() as store:
            assert store.all(Note) == {"a": Note(id="a", text="new"), "large": large}
            assert list(store.all(Other)) == ["b"]

    asyncio.run(scenario())


def test_a_watcher_hears_of_changes_without_asking(opened):
    async def scenario():
        async with opened() as writer, opened() as reader, asyncio.timeout(30):
            heard = asyncio.Queue()
            stop = reader.watch(lambda *change: heard.put_nowait(change))
            await writer.put(Note(id="a"))
            assert await heard.get() == ("note", "a")
            await writer.delete(Note, "a")
            assert await heard.get() == ("note", "a")
            stop()
            await reader.put(Note(id="b"))
            assert heard.empty()

    asyncio.run(scenario())


def test_copies_agree_on_which_of_two_writes_was_last(opened):
    async def scenario():
        async with opened() as one, opened() as two:
            for name in map(str, range(20)):
                await asyncio.gather(one.put(Note(id=name, text="1")), two.put(Note(id=name)))
            await asyncio.gather(one.sync(), two.sync())
            assert one.all(Note) == two.all(Note)
            assert len(one.all(Note)) == 20

    asyncio.run(scenario())
