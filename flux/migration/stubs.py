"""Writes the Python class that stands in for a Java spout or bolt until someone fills it in."""

import textwrap
from typing import NamedTuple

_BOLT = '''\
"""{about}
"""

from crawlkit import {records}
from topology import Bolt


class {name}(Bolt):
    outputs = {outputs}

    def __init__(self, *args):
        self.args = args

    def process(self, record: {reads}):
        # TODO: what execute() did. Return a record, several or none.
        return {result}
'''
_SPOUT = '''\
"""{about}
"""

from crawlkit import {records}
from topology import Spout


class {name}(Spout):
    outputs = {outputs}

    def __init__(self, *args):
        self.args = args

    async def poll(self, room):
        # TODO: what nextTuple() did. Return up to `room` of topology.Message(id, record).
        return []

    async def exhausted(self):
        return True
'''
REPORTS = frozenset({"StatusUpdate", "Outlinks", "Postponed"})


class Stub(NamedTuple):
    name: str
    origin: str
    """The Java class, and where it is."""
    reads: frozenset[str] | None
    """The names of the records that reach it. None makes a spout."""
    outputs: dict[str, frozenset[str]]

    @property
    def behaviour(self) -> str:
        return self._plan()[1]

    def text(self) -> str:
        result, behaviour = self._plan()
        reads = self.reads or frozenset()
        records = reads.union(*self.outputs.values(), ["Status"] * ("Status." in result))
        outputs = (f"{stream!r}: {_union(kinds)}" for stream, kinds in self.outputs.items())
        about = f"Takes the place of {self.origin}. So far it {behaviour}."
        return (_SPOUT if self.reads is None else _BOLT).format(
            about=textwrap.fill(
                about.replace("\\", "/").replace('"', "'"), 96, break_long_words=False
            ),
            records=", ".join(sorted(records or ["CrawlUrl"])),
            name=self.name,
            outputs="{" + ", ".join(outputs).replace("'", '"') + "}",
            reads=_union(reads),
            result=result,
        )

    def _plan(self) -> tuple[str, str]:
        """What `process` returns, and that in words."""
        if self.reads is None:
            return "", "emits nothing"
        if "Document" in self.outputs.get("default", ()) and "Page" in self.reads:
            return "Document.of(record)", "passes each page on without text or links"
        if any(self.reads <= kinds for kinds in self.outputs.values()):
            return "record", "passes everything on"
        if "status" in self.outputs and self.reads <= {"Page", "Document"}:
            return "StatusUpdate(record.url, record.metadata, Status.FETCHED)", "keeps no page"
        return "None", "does nothing"


def _union(kinds: frozenset[str]) -> str:
    return " | ".join(sorted(kinds))
