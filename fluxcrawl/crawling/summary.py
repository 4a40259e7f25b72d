"""What a run says when it ends."""

from collections.abc import Iterator, Sequence

from crawlkit.extraction.stage import UNCONVERTED
from crawlkit.parsing.reader import FUNCTION_FAILED
from crawlkit.parsing.truncation import CUT_PAGES, EMPTY_RENDERS
from crawlkit.records import Status
from crawlkit.revisits.history import AGE, FRESH, HELD, REVISITS, RevisitResult
from crawlkit.shell import quoted
from crawlstore.folder import CrawlFolder
from fluxcrawl import results
from fluxcrawl.cli.not_fetched import blocked_hosts, held_back_links
from fluxcrawl.cli.tables import counts
from fluxcrawl.crawling.progress import RunCounts, duration, size
from frontier_server.sqlite.fetch_lists import RESERVED_UNTIL
from topology import clock
from topology.metrics import Snapshot


def summary(
    folder: CrawlFolder, metrics: Snapshot, elapsed_s: float, *, idle: bool, limited: bool
) -> Iterator[str]:
    totals, held = RunCounts.of(metrics), list(held_back_links(folder))
    fetched, redirects = totals.statuses[Status.FETCHED], totals.statuses[Status.REDIRECTION]
    amount = size(totals.fetched_bytes)
    received = "" if amount == size(0) else f" ({amount})"
    is_incomplete = held or folder.unread_seeds.exists()
    outcome = "Stopped" if not idle else "Incomplete" if is_incomplete else "Finished"
    ended = f"{outcome} after {duration(elapsed_s)}"
    if totals.fetched_bytes and not totals.statuses:  # Only a status updater counts outcomes.
        yield f"{ended}: {amount} received."
    else:
        outcomes = f"{redirects:,} redirected, {totals.failures.total():,} failed"
        yield f"{ended}: {fetched:,} fetched{received}, {outcomes}."
    if idle and redirects and not fetched and totals.dropped["scope"]:
        yield "A seed redirects out of scope. `export` shows where to: give that URL as the seed."
    yield from _revisits(metrics)
    yield from _left_over(folder, idle, limited)
    if idle and not totals.statuses and folder.frontier() and not folder.read_manifest().schedule:
        yield "To visit pages again, give an interval in minutes: -c fetchInterval.default=1440"
    yield from counts("Why URLs failed", totals.failures)
    if totals.failures[FUNCTION_FAILED]:
        yield "Once the function is corrected, the same command runs it on the stored responses."
    cut = {part: int(count) for (part,), count in CUT_PAGES.values_in(metrics).items()}
    yield from counts("Pages cut short at a limit, by part", cut)
    if unconverted := sum(UNCONVERTED.values_in(metrics).values()):
        yield ""
        yield f"Values that do not fit their type, and are null: {unconverted:,.0f}. See `status`."
    empty = {reason: int(count) for (reason,), count in EMPTY_RENDERS.values_in(metrics).items()}
    yield from counts("Rendered pages left empty by a refused request (see render.empty)", empty)
    if empty:
        requeue = f"fluxcrawl frontier requeue {quoted(folder.path)}"
        yield f"""To try them again: {requeue} --where '{{metadata: {{render.empty: "*"}}}}'"""
    yield from counts("Links not followed, by filter", totals.dropped)
    yield from blocked_hosts(folder)
    yield from held


def lost_seeds(files: Sequence[str]) -> str:
    causes = [
        "the seeds from standard input were not all read"
        if name == "-"
        else f"the seed file {name} is gone, and was not read to its end"
        for name in files
    ]
    fix = "Give them again with --seeds FILE, or delete seeds.json in the folder to do without"
    return f"the crawl is incomplete: {'; '.join(causes)}. {fix}."


def result_locations(folder: CrawlFolder) -> Iterator[str]:
    path = quoted(folder.path)
    yield ""
    yield f"The results are in {folder.path}"
    if folder.pages.is_dir():
        yield f"  pages     fluxcrawl export {path}"
        yield f"  report    fluxcrawl report {path}"
    yield f"  details   fluxcrawl status {path}"
    if folder.index.is_dir():
        yield f"  search    fluxcrawl search {path} WORDS"
    if folder.warc.is_dir():
        yield f"  archives  {folder.warc / '*.warc.gz'}"


def _revisits(metrics: Snapshot) -> Iterator[str]:
    if found := REVISITS.values_in(metrics):
        parts = (f"{found.get((result,), 0):,.0f} {result}" for result in RevisitResult)
        yield f"Revisits: {', '.join(parts)}."
    held, fresh, age = (sum(metric.values_in(metrics).values()) for metric in (HELD, FRESH, AGE))
    if held:
        freshness, mean_age = f"{fresh / held:.0%}", duration(age / held)
        yield f"Their copies were fresh about {freshness} of the time; mean age {mean_age}."


def _left_over(folder: CrawlFolder, idle: bool, limited: bool) -> Iterator[str]:
    with results.frontier_of(folder) as frontier:
        left = frontier.stats().scheduled if frontier else 0
        due = frontier.next_due() if frontier else None
        lists = frontier.reserved_queues() if frontier else {}
    queued = f"{left:,} URL{' is' if left == 1 else 's are'} still queued"
    if left and idle and due and due >= RESERVED_UNTIL:
        yield f"{queued}."
    elif left and idle and due and due > clock.now():
        yield f"{queued}, and none is due for {duration(due - clock.now())}."
        yield "They wait for a retry, a revisit, or a host that is paused or blocked."
    elif left and idle:
        yield f"{queued}, beyond the crawl's limit." if limited else f"{queued}."
        if limited:
            yield "To go on, give a higher limit. -c crawl.max.pages=null lifts --max-pages."
    elif not idle:
        yield f"{f'{queued}. ' if left else ''}The same command resumes."
    for name, keys in lists.items():
        hosts = f"{len(keys):,} host{' is' if len(keys) == 1 else 's are'}"
        yield f"{hosts} lent to the fetch list {name}, until `fluxcrawl frontier merge`."
