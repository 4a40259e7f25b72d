"""The stock bolts."""

from bolts.fetcher import FetcherBolt
from bolts.html_parser import HtmlParserBolt
from bolts.page_store import PageStoreBolt
from bolts.partitioner import PartitionerBolt, UrlGrouping
from bolts.queue_regulator import QueueRegulatorBolt
from bolts.status_updater import StatusUpdaterBolt
from bolts.warc import WarcBolt

__all__ = [
    "FetcherBolt",
    "HtmlParserBolt",
    "PageStoreBolt",
    "PartitionerBolt",
    "QueueRegulatorBolt",
    "StatusUpdaterBolt",
    "UrlGrouping",
    "WarcBolt",
]
