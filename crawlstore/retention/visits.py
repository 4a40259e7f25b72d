"""Deletes old visits that later ones have replaced."""

import contextlib
import itertools
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from crawlkit.records import Status
from crawlstore import pages
from crawlstore.database import reading
from crawlstore.folder import CrawlFolder
from crawlstore.pages import PageWriter, Visit
from crawlstore.retention.record import Deleted
from crawlstore.retention.settings import Limit
from crawlstore.rows import timestamp

log = logging.getLogger(__name__)

_BATCH = 500
_ROW_BYTES = 70  # Besides its URL, which is in the index too, and its texts and content.


def delete_visits(
    folders: Sequence[CrawlFolder], limit: Limit, now: float, should_stop: Callable[[], bool]
) -> None:
    """The folders share the size limit. SQLite reuses the room, so no file shrinks."""
    before = now - limit.age_s
    if limit.size < math.inf and (excess := sum(map(_used_bytes, folders)) - limit.size) > 0:
        before = max(before, _time_that_frees(excess, folders, now, should_stop))
    for folder in folders if before > 0 else ():
        histories = _histories(folder, should_stop, content=False)
        old = (visit[:3] for history in histories for visit in replaced(history, before))
        count, deleted = 0, Deleted.read_or_empty(folder)
        while batch := list(itertools.islice(old, _BATCH)):
            if deleted.visits_until < before:
                deleted.visits_until = before
                deleted.write(folder)
            for file in folder.page_files():
                with contextlib.closing(PageWriter(file)) as writer:
                    count += writer.delete(batch, spare_last_row=True)
        if count:
            said = "Retention deleted %s visits before %s from %s."
            log.info(said, f"{count:,}", timestamp(before), folder.path)


def replaced(history: list[Visit], before: float) -> list[Visit]:
    """The visits of one URL that no state of it from `before` on depends on."""
    old = [visit for visit in history if visit.time < before]
    if len(old) < 2:
        return []
    evidence = [visit for visit in old if visit.is_evidence][-1:]
    kept = [old[-1], *evidence]
    whole = [visit for visit in old if visit.status == Status.FETCHED and not visit.is_repeat]
    # An unchanged visit has no content of its own. This is how `pages.states` finds it.
    for repeat in (visit for visit in [*kept, *history[len(old) :]] if visit.is_repeat):
        same = [visit for visit in whole if repeat.signature in visit.signature.split(" ")]
        kept += (same or whole)[-1:]
    return [visit for visit in old if visit not in kept]


def _time_that_frees(
    excess: float, folders: Sequence[CrawlFolder], now: float, should_stop: Callable[[], bool]
) -> float:
    """The earliest time such that the visits that were replaced before it take `excess` bytes."""
    by_age: Counter[float] = Counter()
    for folder in folders:
        for history in _histories(folder, should_stop, content=True):
            free = {visit.time for visit in replaced(history, math.inf)}
            # A version's content stays as long as the unchanged visits after it.
            for visit, successor in _with_successors(history):
                if visit.time in free:
                    by_age[_rounded_down(now - successor.time)] += _size(visit)
    for age_s in sorted(by_age, reverse=True):
        if (excess := excess - by_age[age_s]) <= 0:
            return now - age_s
    if not should_stop():
        log.warning("The latest state of each URL alone takes more than retention.visits.bytes.")
    return now


def _with_successors(history: list[Visit]) -> Iterator[tuple[Visit, Visit]]:
    """Each visit, with the first later one after which it is no longer needed."""
    following = new_state = history[-1]
    for visit in reversed(history):
        yield visit, new_state if visit.is_page and not visit.is_repeat else following
        following = visit
        if visit.is_evidence and not visit.is_repeat:
            new_state = visit


def _rounded_down(age_s: float) -> float:
    """To within 1%, so that there are only so many ages."""
    return math.pow(1.01, math.floor(math.log(age_s, 1.01))) if age_s > 0.001 else 0.0


def _size(visit: Visit) -> int:
    texts = visit.url * 2, visit.crawl_id * 2, visit.reason, visit.detail, visit.signature
    return _ROW_BYTES + sum(len(text or "") for text in texts) + len(visit.packed or b"")


def _histories(
    folder: CrawlFolder, should_stop: Callable[[], bool], *, content: bool
) -> Iterator[list[Visit]]:
    visits = pages.visits(folder.page_files(), None, content=content)
    for _, same_url in itertools.groupby(visits, key=lambda visit: visit[:2]):
        if should_stop():
            return
        yield list(same_url)


def _used_bytes(folder: CrawlFolder) -> int:
    query = (
        "SELECT (page_count - freelist_count) * page_size "
        "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    total = 0
    for file in folder.page_files():
        with reading(file, pages.FORMAT_VERSION) as sql:
            total += sql.execute(query).fetchone()[0] if sql else 0
    return total
