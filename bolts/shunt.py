"""Sends the documents that no parser has read to a second one."""

from crawlkit.records import Document
from topology import Bolt, To


class ShuntBolt(Bolt):
    outputs = {"default": Document, "tika": Document}

    def process(self, document: Document) -> To:
        return To("default" if document.metadata.get("parsed.by") else "tika", document)
