"""Takes the fetcher's place while a crawl parses its stored pages again."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from crawlkit.records import Outlinks, Page, StatusUpdate
from crawlstore.database import StoreError
from crawlstore.reparse_plan import ReparsePlan
from spouts.finite import FiniteSpout, Item


class ReparseSpout(FiniteSpout):
    """Emits the stored redirects and pages that a `ReparsePlan` lists."""

    outputs = {"default": Page, "status": StatusUpdate | Outlinks}
    fatal_errors = (StoreError,)

    def __init__(self, plan: str) -> None:
        self._plan = Path(plan)

    def items(self) -> Iterator[Item]:
        with contextlib.closing(ReparsePlan(self._plan)) as plan:
            yield from plan.redirects()
            yield from plan.pages()
