"""WARC files as another reader sees them."""

from typing import NamedTuple

from warcio import ArchiveIterator


class Record(NamedTuple):
    kind: str
    url: str
    fields: dict
    body: bytes


def records_in(directory):
    """It checks each digest."""
    found = []
    for path in sorted(directory.glob("*.warc.gz")):
        with path.open("rb") as file:
            for record in ArchiveIterator(file, check_digests="raise"):
                fields, body = dict(record.rec_headers.headers), record.content_stream().read()
                found.append(Record(record.rec_type, fields.get("WARC-Target-URI"), fields, body))
    return found


def orphans_in(directory):
    """The URLs of revisit records whose original is not there."""
    records = records_in(directory)
    known = {record.fields["WARC-Record-ID"] for record in records if record.kind == "response"}
    revisits = (record for record in records if record.kind == "revisit")
    return [record.url for record in revisits if record.fields["WARC-Refers-To"] not in known]
