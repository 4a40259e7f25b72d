"""HTTP/2 by the library `h2`, in the shape of HTTP/1.1's head reader and framing.

A connection carries one request at a time. Whatever goes wrong with it thus costs one page, and
TCP holds back a body that must wait.
"""

import logging
import re

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import H2Error
from h2.settings import SettingCodes, Settings

from crawlkit.protocols.base import Request
from crawlkit.protocols.http.framing import Framing
from crawlkit.protocols.http.head import LARGEST_HEAD, ResponseHead, head_of
from crawlkit.protocols.http.response import FetchError, StaleConnection, WrongVersion
from crawlkit.protocols.http.tls_stream import Stream
from crawlkit.protocols.http.versions import HTTP_1, HTTP_2, HTTP_2_PLAIN

# At the debug level it logs every header, credentials included.
logging.getLogger("hpack").setLevel(logging.INFO)

WINDOW_BYTES = 16 << 20
MOST_REQUESTS = 1000  # The library remembers each closed stream.
# A response may have this many frames, and one more for every few bytes of body. More is a flood.
FREE_FRAMES, BYTES_PER_FRAME = 2000, 16

_FRAME_HEAD_BYTES, _GOAWAY = 9, 7
_LOST = "connection lost"
_REFUSED = ErrorCodes.REFUSED_STREAM
# After these, HTTP/1.1 has the better chance.
_BETTER_WITHOUT = (
    ErrorCodes.HTTP_1_1_REQUIRED,
    ErrorCodes.INADEQUATE_SECURITY,
    ErrorCodes.PROTOCOL_ERROR,
    ErrorCodes.COMPRESSION_ERROR,
)
_LINE_BREAK = re.compile(r"[\r\n\0]")
# Browsers put up with a stray space or capital letter, which the library would refuse.
_CONFIG = H2Configuration(validate_inbound_headers=False, normalize_inbound_headers=False)


class Http2Connection:
    """The state that the requests on one connection share."""

    def __init__(self, stream: Stream, secure: bool) -> None:
        self.stream, self.secure = stream, secure
        self.unparsed = b""
        self.state = state = H2Connection(_CONFIG)
        wanted = {
            SettingCodes.ENABLE_PUSH: 0,
            SettingCodes.INITIAL_WINDOW_SIZE: WINDOW_BYTES,
            SettingCodes.MAX_HEADER_LIST_SIZE: LARGEST_HEAD,
        }
        state.local_settings = Settings(initial_values=wanted)
        state.decoder.max_header_list_size = LARGEST_HEAD
        state.initiate_connection()
        state.increment_flow_control_window(WINDOW_BYTES)

    def send(self, request: Request, target: str, lines: str) -> "Http2Exchange":
        """Start a request. `lines` are its headers as HTTP/1.1 would send them."""
        pairs = (line.partition(": ") for line in lines.split("\r\n")[:-1])
        fields = {name.lower(): value for name, _, value in pairs}
        fields.pop("te", None)
        pseudo = {
            ":method": request.method,
            ":scheme": "https" if self.secure else "http",
            ":authority": fields.pop("host"),
            ":path": target,
        }
        return Http2Exchange(self, request, [*pseudo.items(), *fields.items()])


class Http2Exchange(Framing):
    """One request and its response. Give the bytes to `feed_head`, and after the head to `feed`."""

    def __init__(
        self, connection: Http2Connection, request: Request, fields: list[tuple[str, str]]
    ) -> None:
        self._connection, self._state, self._request = connection, connection.state, request
        self._id = self._state.get_next_available_stream_id()
        self._unsent = memoryview(request.body)
        self._head: ResponseHead | None = None
        self._parts: list[bytes] = []
        self._frames = self._received = 0
        self.surplus = self._id >= 2 * MOST_REQUESTS
        try:
            self._state.send_headers(self._id, fields, end_stream=not request.body)
        except H2Error:  # The server has lowered its limit on streams to none.
            raise self._unprocessed("the server takes no requests") from None
        self._flush()

    def feed_head(self, data: bytes) -> tuple[ResponseHead, bytes] | None:
        self._receive(data)
        if self._head:
            return self._head, b""
        if self.failure:
            raise self.failure
        return None

    def feed(self, data: bytes) -> bytes:
        self._receive(data)
        body, self._parts = b"".join(self._parts), []
        assert self._head
        self.whole = self.ended or self._received == self._head.length
        self.broken = self.failure is not None
        self.surplus |= self.broken or bool(self._unsent)
        return body

    def _receive(self, data: bytes) -> None:
        """Frames go to the library one by one, since an error loses all that came with it."""
        if not data:
            return
        data, at = self._connection.unparsed + data, 0
        try:
            while len(data) - at >= _FRAME_HEAD_BYTES and not self.failure:
                length = int.from_bytes(data[at : at + 3])
                if length > self._state.max_inbound_frame_size:
                    raise _malformed("a frame is too long")
                if (end := at + _FRAME_HEAD_BYTES + length) > len(data):
                    break
                self._take(data[at:end])
                at = end
            self._flush()
        except H2Error as error:  # Its message may quote a header.
            self.failure = _malformed(type(error).__name__)
        except FetchError as error:
            self.failure = error
        self._connection.unparsed = data[at:]

    def _take(self, frame: bytes) -> None:
        self._frames += 1
        moved = self._received + len(self._request.body)
        if self._frames > FREE_FRAMES + moved // BYTES_PER_FRAME:
            raise _malformed("a flood of frames")
        if frame[3] == _GOAWAY:
            self._go_away(frame[_FRAME_HEAD_BYTES:])
            return
        for event in self._state.receive_data(frame):
            if getattr(event, "stream_id", None) != self._id:
                continue
            match event:
                case events.DataReceived():
                    self._state.acknowledge_received_data(event.flow_controlled_length, self._id)
                    self._parts.append(event.data)
                    self._received += len(event.data)
                case events.ResponseReceived():
                    self._head = self._head_in(event)
                case events.StreamEnded():
                    self.ended = True
                case events.StreamReset():
                    raise self._ended_by(event.error_code, event.error_code == _REFUSED)

    def _go_away(self, payload: bytes) -> None:
        """The library would close at once, but a server still answers what it has accepted."""
        self.surplus = True
        last_id, code = int.from_bytes(payload[:4]) & 0x7FFFFFFF, int.from_bytes(payload[4:8])
        if code or last_id < self._id:
            raise self._ended_by(code, last_id < self._id)

    def _ended_by(self, code: int, is_unprocessed: bool) -> FetchError:
        name = next((known.name for known in ErrorCodes if known == code), str(code))
        detail = f"the server says {name}"
        if code in _BETTER_WITHOUT:
            is_declined = is_unprocessed or code == ErrorCodes.HTTP_1_1_REQUIRED
            return WrongVersion(HTTP_1, detail, is_declined=is_declined)
        return self._unprocessed(detail) if is_unprocessed else FetchError(_LOST, detail)

    def _unprocessed(self, detail: str) -> FetchError:
        return StaleConnection(detail) if self._request.is_repeatable else FetchError(_LOST, detail)

    def _head_in(self, event: events.ResponseReceived) -> ResponseHead:
        status, headers = "", []
        for raw_name, raw_value in event.headers:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1").strip(" \t")
            if _LINE_BREAK.search(name + value):
                raise _malformed("a header has a line break")
            if name == ":status":
                status = value
            elif re.fullmatch(r"[^\s:]+", name) and name.lower() != "transfer-encoding":
                headers.append((name, value))
        if not re.fullmatch(r"[2-9][0-9][0-9]", status):
            raise _malformed("no status")
        version = HTTP_2 if self._connection.secure else HTTP_2_PLAIN
        return head_of(version, int(status), headers, self._request.method)

    def _flush(self) -> None:
        """Send as much of the request's body as flow control allows, and what else is due."""
        state = self._state
        while self._unsent and not self.ended:
            size = min(state.local_flow_control_window(self._id), state.max_outbound_frame_size)
            if size <= 0:
                break
            part, self._unsent = self._unsent[:size], self._unsent[size:]
            state.send_data(self._id, bytes(part), end_stream=not self._unsent)
        if data := state.data_to_send():
            self._connection.stream.write(data)


def _malformed(detail: str) -> FetchError:
    return WrongVersion(HTTP_1, f"HTTP/2: {detail}", is_declined=False)
