from crawlkit.protocols.http.head import HeadReader
from crawlkit.protocols.http.response import FetchError
from tests.fuzz import target


def _head(pieces):
    reader = HeadReader()
    try:
        return next((found[0] for found in map(reader.feed, pieces) if found), None)
    except FetchError:
        return None


@target(
    b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nSet-Cookie: a=b\r\n\r\nhi",
    b"HTTP/1.1 100 Continue\n\nHTTP/1.0 301 X\nLocation: /a\n b\nTransfer-Encoding: chunked\n\n",
)
def response_head(data):
    if head := _head([data]):
        assert 200 <= head.status <= 999
        assert not any("\n" in name + value for name, value in head.headers)
