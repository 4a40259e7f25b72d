"""CDXJ, the index by which replay tools find a URL's records."""

import json
import re
from urllib.parse import quote_from_bytes, unquote_to_bytes

from crawlstore.warc.members import StoredRecord
from crawlstore.warc.records import BROWSER_FIELD, QUERY_FIELD

_URL = re.compile(r"(\w+)://(\[[^\]]*\]|[^:/]*):?(\d*)([^?]*)\??(.*)", re.DOTALL)
_WWW = re.compile(r"^www\d*\.")
_STATUS = re.compile(rb"HTTP/\S+ (\d{3})")
_CONTENT_TYPE = re.compile(rb"\r\ncontent-type:[ \t]*([^;\s]+)", re.IGNORECASE)
_UNESCAPED = "!\"$&'()*+,-./:;<=>?@[\\]^_`{|}~"


def surt(url: str) -> str:
    """The key of a normalised URL, as Wayback and pywb make it: `com,example)/a?b=1`."""
    parts = _URL.fullmatch(url)
    if not parts or not parts[2]:
        return url
    _, host, port, path, query = parts.groups()
    labels = reversed(_WWW.sub("", host.strip(".[]")).split("."))
    path = re.sub("//+", "/", _escaped_once(path)).rstrip("/") or "/"
    pairs = sorted(_escaped_once(query).split("&"), key=lambda pair: pair.split("=", 1))
    return f"{','.join(labels)}{port and ':'}{port}){path}{query and '?'}{'&'.join(pairs)}"


def index_line(record: StoredRecord, filename: str) -> str | None:
    """None for a record that no replay asks for."""
    fields = record.fields
    kind, url = fields.get("warc-type"), fields.get("warc-target-uri")
    if not url or kind not in ("response", "revisit", "resource"):
        return None
    if fields.get(BROWSER_FIELD.lower()) == "POST":  # Under its plain URL, it would answer a GET.
        return None
    # Such a 304 would hide the page: 0.1.0's replays blank, and one without a digest has no body.
    is_304 = fields.get("warc-profile", "").endswith("/server-not-modified")
    if is_304 and (record.block or "warc-payload-digest" not in fields):
        return None
    head = record.block.partition(b"\r\n\r\n")[0]
    if kind == "resource":
        media, status = fields.get("content-type", "").partition(";")[0], "200"
    else:
        named, line = _CONTENT_TYPE.search(head), _STATUS.match(head)
        media = "warc/revisit" if kind == "revisit" else named[1].decode("latin-1") if named else ""
        status = line[1].decode() if line else ""
    described = {
        "url": url,
        "mime": media,
        "status": status,
        "digest": fields.get("warc-payload-digest", "").rpartition(":")[2],
        "length": str(record.length),
        "offset": str(record.offset),
        "filename": filename,
    }
    if query := fields.get(QUERY_FIELD.lower()):
        method, _, body = query.removeprefix("__wb_method=").partition("&")
        described |= {"method": method, "requestBody": body}
        url += f"{'&' if '?' in url else '?'}{query}"
    timestamp = re.sub(r"\D", "", fields.get("warc-date", ""))[:14]
    given = {name: value for name, value in described.items() if value}
    return f"{surt(url)} {timestamp} {json.dumps(given)}\n"


def _escaped_once(text: str) -> str:
    raw = text.encode()
    while (unescaped := unquote_to_bytes(raw)) != raw:
        raw = unescaped
    return quote_from_bytes(raw, _UNESCAPED).lower()
