"""What arrives from a broker, and the JSON lines that `frontier inject` reads."""

import zlib

import msgspec

from frontier_client import KnownUrl, jsonlines
from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.interface import StoredUrl
from frontier_server import encoding
from tests.fuzz import target
from topology.kafka import record_format
from topology.kafka.assignment import Assignment, Participant
from topology.kafka.control_messages import Holds, State, StateTable, Summary
from topology.kafka.record_format import Header, UndecodableError, Unpacker
from topology.runtime.messages import Ack, Fail, FlushRequest, Park, RemoteTuple, Signal
from topology.runtime.worker import Activity

HEADER = Header(7, 1, 0)
SIGNALS = [
    RemoteTuple("parser", 0, 5, 1, 1e9, 9, 2, msgspec.Raw(b"\x92\xa1a\x80")),
    *(Ack(5, 9, "FETCHED"), Fail(5, "é", True), Park(5, 1, 9), FlushRequest()),
]
STATE = State(7, held={"fetcher": [1]}, suspects={1: "hung"}, idle=Activity(0, 1, None))
SEPARATOR = b"\n--\n"
encode = msgspec.msgpack.encode


def _unpacked(kind, records):
    unpacker, values = Unpacker(kind), []
    for record in records:
        try:
            values.append(unpacker.add(0, record_format.read_header(record), record))
        except UndecodableError as error:
            str(error).encode()  # It becomes a dead letter's header.
    return [value for value in values if value is not None]


@target(*(SEPARATOR.join(record_format.pack(HEADER, SIGNALS, size)) for size in (40, 1000)))
def kafka_records(data):
    """Whatever came before, the next sound value gets through whole, and once."""
    noise, sound = data.split(SEPARATOR), record_format.pack(HEADER, [data], 64 + len(data) // 3)
    before = _unpacked(list[bytes], noise)
    assert _unpacked(list[bytes], [*noise, *sound]) == [*before, [data]]


@target(encode(SIGNALS), encode(STATE), b"\x91\x99\x00\xa1p" + b"\x00" * 6 + b"\x91" * 5000)
def kafka_value(data):
    """Deflated here, since no fuzzer guesses a checksum."""
    record = next(record_format.pack(HEADER, None, 1000))[:23] + zlib.compress(data)
    for kind in (list[Signal], State, Summary | Holds):
        for value in _unpacked(kind, [record]):
            (again,) = _unpacked(kind, record_format.pack(HEADER, value, 100))
            assert encode(again) == encode(value)
    for state in _unpacked(State, [record]):
        table = StateTable()
        table.update(0, state)
        summary = table.summarize(Assignment(7, 7, [Participant("w", 0, 0)]))
        assert (summary is not None) == (state.epoch == 7)


@target(
    b'{"discovered":{"info":{"url":"http://a/","metadata":{"priority":{"values":["1"]}}}}}',
    b'{"known":{"info":{"url":"u","key":"\\u00e9","crawlID":"c"},"refetchableFromDate":"18"}}',
    b'{"known":{"info":{"url":"\\ud800","\\udc00":1},"refetchable_from_date":1e999},"ID":null}',
)
def frontier_line(data):
    try:
        url = jsonlines.parse_line(data.decode(errors="replace"))
    except ValueError as error:
        assert 0 < len(str(error).encode()) < 1000
        return
    info = url.info if isinstance(url, KnownUrl) else url
    sent = pb.URLItem.FromString(wire.write_item(url, 0).SerializeToString())
    received = wire.read_item(sent)
    assert getattr(received, "info", received) == info
    assert encoding.unpack(encoding.pack(info.metadata)) == info.metadata
    assert abs(encoding.priority_of(info.metadata)) <= encoding.UNLIMITED
    dumped = jsonlines.format_line(StoredUrl(KnownUrl(info, None), 0))
    assert "\n" not in dumped
    assert jsonlines.parse_line(dumped) == KnownUrl(info, None)
