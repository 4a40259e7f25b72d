"""Sends the documents that no parser has read to a second one."""

from crawlkit.records import Document
from topology import Bolt, To


class ShuntBolt(Bolt):
    """StormCrawler's RedirectionBolt: unparsed documents leave on the stream `tika`."""

    outputs = {"default": Document, "tika": Document}

    def process(self, document: Document) -> To:
        return To("default" if document.metadata.get("parsed.by") else "tika", document)
