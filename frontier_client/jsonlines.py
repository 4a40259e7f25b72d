"""URLs as the JSON lines that the Java client reads and writes: one URLItem a line."""

import json

import msgspec
from google.protobuf import json_format

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.interface import FrontierUrl, KnownUrl, StoredUrl
from topology import clock


def format_line(stored: StoredUrl) -> str:
    item = json_format.MessageToDict(wire.write_stored(stored, clock.now()))
    return msgspec.json.encode(item).decode()


def parse_line(line: str) -> FrontierUrl | KnownUrl:
    """Raises ValueError with the reason if no server would store the line."""
    try:
        item = json_format.ParseDict(json.loads(line), pb.URLItem())
    except (json_format.ParseError, ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"not a URLItem in JSON: {str(error).splitlines()[0]:.200}") from None
    url = wire.read_item(item)
    if reason := wire.refusal_reason(url.info if isinstance(url, KnownUrl) else url):
        raise ValueError(reason)
    return url
