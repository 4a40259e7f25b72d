"""A crawl's audit as one self-contained HTML page.

`survey.py` reads a crawl into a temporary database, `checks.py` asks that for each section of a
`model.Report`, and `page.py` lays the report out. Memory and size do not grow with the crawl.
"""

from collections.abc import Iterable, Sequence

from crawlkit.links.canonical import CanonicalSettings
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit
from fluxcrawl.report.checks import report_of
from fluxcrawl.report.page import render
from fluxcrawl.report.survey import surveyed


def build_report(
    current: Iterable[Visit], folders: Sequence[CrawlFolder], canonical: CanonicalSettings
) -> bytes:
    """The page for these visits, which are each URL's latest. It prints and writes nothing."""
    with surveyed(current, folders, canonical) as survey:
        return render(report_of(survey)).encode(errors="replace")
