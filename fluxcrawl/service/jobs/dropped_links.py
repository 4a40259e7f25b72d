"""Finds out why a job has not followed a link.

The link log knows. In a cluster each worker has that of its own pages, so a coordinator puts a
question in the state store, and the workers answer there.
"""

import asyncio
import contextlib
import time

from crawlstore.link_log import DroppedLink
from fluxcrawl.service.nodes.listing import live_workers
from fluxcrawl.service.state.store import StateEntry, StateStore

PATIENCE_S = 20
_FORGOTTEN_S = 300

Dropped = dict[str, list[DroppedLink]]
"""For each URL, the rules that dropped links to it."""


class LinkQuestion(StateEntry, frozen=True, kw_only=True):
    """A coordinator's question to all workers. Its id starts with the time, as a job's does."""

    kind = "link-question"
    job_id: str
    urls: list[str]


class LinkAnswer(StateEntry, frozen=True, kw_only=True):
    """One worker's answer. Its id is that of the question, and then that of the node."""

    kind = "link-answer"
    dropped: Dropped


async def ask_workers(store: StateStore, question: LinkQuestion) -> Dropped:
    """What the live workers say. One that does not answer in time is left out."""
    names = [f"{question.id}-{node}" for node in live_workers(store)]
    await store.put(question)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_S):
            while not all(store.get(LinkAnswer, name) for name in names):
                await asyncio.sleep(0.1)
    dropped = Dropped()
    for answer in filter(None, [store.get(LinkAnswer, name) for name in names]):
        for url, links in answer.dropped.items():
            dropped.setdefault(url, []).extend(links)
    await store.delete(LinkQuestion, question.id)
    return dropped


async def forget_answers(store: StateStore) -> None:
    """Deletes old answers, and the questions of dead coordinators. The leader calls it."""
    for kind in (LinkQuestion, LinkAnswer):
        for name in list(store.all(kind)):
            if int(name[:11], 16) / 1000 < time.time() - _FORGOTTEN_S:
                await store.delete(kind, name)
