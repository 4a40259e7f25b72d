"""Converts between our records and URLFrontier's messages, whose times are whole seconds."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from google.protobuf.wrappers_pb2 import BytesValue

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc.packed_batches import PackedBatch
from frontier_client.interface import DEFAULT_CRAWL, FrontierUrl, KnownUrl, StoredUrl

Url = TypeVar("Url", bound=FrontierUrl | KnownUrl)

SERVICE = "urlfrontier.URLFrontier"
MAX_MESSAGE_BYTES = 4 * 1024 * 1024
MAX_KEY_LENGTH = 255  # In UTF-16 code units.
MAX_COUNT = 2**31 - 1  # Java reads the unsigned fields as signed.
LAST_DATE = 9_999_999_999  # The Java server sorts dates as text of ten digits.

# What our server adds to `Stats.counts`.
NEXT_DUE_MS = "next_due_ms"  # 0: never.
OUR_SERVER = "fluxcrawl"  # The revision of its additions.
WITH_OPERATOR_BLOCKS, WITH_CRAWLER_BLOCKS, WITH_SHARED_VALUES = 2, 3, 4
WITH_PACKED_BATCHES = 5
NOW_MS = "now_ms"
IDENTITY = "frontier_id"
GENERATION = "generation"
STEADY_MS = "steady_ms"  # The time on a clock of the server's that is never set.

# Our server also adds headers that name the holder of a lease and the server generation that the
# client knows, and calls for a holder's leases and an operator's blocks. Those calls are in a
# service of their own, so that URLFrontier's messages stay as they are.
GENERATION_HEADER = "fluxcrawl-generation"
HOLDER = "fluxcrawl-holder-bin"
OUR_SERVICE = "fluxcrawl.Frontier"

# A client that has fallbacks gives its writes a deadline by `STEADY_MS`: in this header, or in a
# stream after this mark in the message's ID. It is this long after the server's latest answer.
DEADLINE_HEADER = "fluxcrawl-deadline"
DEADLINE_MARK = "@fluxcrawl-deadline="
WRITE_DEADLINE_S = 3.0
CALLS_WITH_DEADLINE = (
    *("GetURLs", "ReleaseLeases", "SetActive"),
    *("SetDelay", "BlockQueueUntil", "SetOperatorBlock", "SetCrawlLimit"),
)

_SWAP = str.maketrans("_^", "^_")
_HOST = re.compile(r"[^:/?&]*")


class Method(NamedTuple):
    """The message types of one gRPC method, and the service that it belongs to."""

    request: Any
    reply: Any
    shape: str
    """As gRPC names it: `unary_unary`, `unary_stream` or `stream_stream`."""
    service: str = SERVICE


METHODS = {
    method.name: Method(
        getattr(pb, method.input_type.name),
        getattr(pb, method.output_type.name),
        "_".join(
            "stream" if s else "unary" for s in (method.client_streaming, method.server_streaming)
        ),
    )
    for method in pb.DESCRIPTOR.services_by_name["URLFrontier"].methods
}
METHODS["ReleaseLeases"] = Method(pb.GetParams, pb.Empty, "unary_unary", OUR_SERVICE)
# MessagePack: a crawl id and its swaps one way, and the values that they leave the other way.
METHODS["SwapValues"] = Method(BytesValue, BytesValue, "unary_unary", OUR_SERVICE)
# Their values are a worker's metrics address and its topology's name.
METHODS["AnnounceWorker"] = Method(pb.StringList, pb.Empty, "unary_unary", OUR_SERVICE)
METHODS["WithdrawWorker"] = Method(pb.StringList, pb.Empty, "unary_unary", OUR_SERVICE)
ANNOUNCE_EVERY_S = 2.0
METHODS["PutPacked"] = Method(PackedBatch, pb.BatchAck, "stream_stream", OUR_SERVICE)
# In these three, an empty crawl id means all crawls.
METHODS["SetOperatorBlock"] = Method(pb.BlockQueueParams, pb.Empty, "unary_unary", OUR_SERVICE)
METHODS["ListOperatorBlocks"] = Method(pb.Empty, pb.BlockQueueParams, "unary_stream", OUR_SERVICE)
METHODS["ListCrawlerBlocks"] = Method(
    pb.QueueWithinCrawlParams, pb.BlockQueueParams, "unary_stream", OUR_SERVICE
)


@dataclass(frozen=True)
class NameEscaping:
    """How queue keys and crawl ids are written for one server.

    The Java server stores a queue with `_` in its name, but never serves it. For it `_` trades
    places with `^`, which no host name contains. A swap is its own inverse, so whatever name
    another client gave a URL, our report on that URL goes back under the same name.
    """

    swapped: bool = False

    def __call__(self, name: str) -> str:
        return name.translate(_SWAP) if self.swapped and ("_" in name or "^" in name) else name


NO_ESCAPING = NameEscaping()


def default_key(url: str) -> str:
    """The key that a server gives a URL which comes without one. It may be empty."""
    host = _HOST.match(url.split("://", 1)[-1])
    return host[0] if host else ""


def refusal_reason(url: FrontierUrl) -> str | None:
    """Why a server would refuse to store this URL, or None if it would not."""
    if not url.url:
        return "the URL is missing"
    if not url.key:
        return "there is no key, and the URL has no host to serve as one"
    if len(url.key if url.key.isascii() else url.key.encode("utf-16-le")[::2]) > MAX_KEY_LENGTH:
        return f"the key is longer than {MAX_KEY_LENGTH} characters"
    return None


def crawl_or_default(crawl_id: str) -> str:
    return crawl_id if crawl_id.strip() else DEFAULT_CRAWL


def to_count(amount: float) -> int:
    """A count or a duration, rounded up and limited to what the protocol can carry."""
    return math.ceil(min(max(amount, 0), MAX_COUNT))


def date(due: float | None, now: float) -> int:
    """A due date in whole seconds. It is rounded up, except that what is due now stays due."""
    if due is None:
        return 0
    return math.floor(max(due, 1)) if due <= now else math.ceil(min(due, LAST_DATE))


def shift_due(url: Url, seconds: float) -> Url:
    """The URL with its due date converted to a clock that is `seconds` ahead."""
    if seconds and isinstance(url, KnownUrl) and url.due is not None:
        return KnownUrl(url.info, url.due + seconds)  # type: ignore[return-value]
    return url


def shift_stored(stored: StoredUrl, seconds: float) -> StoredUrl:
    if not seconds:
        return stored
    return StoredUrl(shift_due(stored.known, seconds), stored.created and stored.created + seconds)


def write_info(
    info: pb.URLInfo, url: FrontierUrl, escape: NameEscaping = NO_ESCAPING
) -> pb.URLInfo:
    info.url = url.url
    info.key = escape(url.key)
    info.crawlID = escape(url.crawl_id)
    for name, values in url.metadata.items():
        info.metadata[name].values.extend(values)
    return info


def read_info(info: pb.URLInfo, escape: NameEscaping = NO_ESCAPING) -> FrontierUrl:
    url, metadata = info.url, info.metadata
    return FrontierUrl(
        url,
        escape(info.key or default_key(url)),
        escape(crawl_or_default(info.crawlID)),
        {name: metadata[name].values[:] for name in metadata},
    )


def read_batch(batch: pb.DiscoveredBatch) -> list[FrontierUrl]:
    """Like `read_info` without escaping, but inlined to save three calls for each URL."""
    return [
        FrontierUrl(
            url := info.url,
            info.key or default_key(url),
            crawl_id if (crawl_id := info.crawlID).strip() else DEFAULT_CRAWL,
            {name: metadata[name].values[:] for name in metadata},
        )
        for info in batch.items
        for metadata in [info.metadata]
    ]


def pack_batch(urls: Iterable[FrontierUrl]) -> PackedBatch:
    """The key and the crawl id get the defaults here that `read_batch` gives them."""
    return PackedBatch.of(
        (url.url, url.key or default_key(url.url), crawl_or_default(url.crawl_id), url.metadata)
        for url in urls
    )


def write_item(
    url: FrontierUrl | KnownUrl, now: float, escape: NameEscaping = NO_ESCAPING
) -> pb.URLItem:
    item = pb.URLItem()
    if isinstance(url, KnownUrl):
        write_info(item.known.info, url.info, escape)
        item.known.refetchable_from_date = date(url.due, now)
    else:
        write_info(item.discovered.info, url, escape)
    return item


def read_item(item: pb.URLItem) -> FrontierUrl | KnownUrl:
    return (
        _read_known(item, NO_ESCAPING)
        if item.HasField("known")
        else read_info(item.discovered.info)
    )


def write_stored(stored: StoredUrl, now: float) -> pb.URLItem:
    item = write_item(stored.known, now)
    item.creation_date = int(stored.created)
    return item


def read_stored(item: pb.URLItem, escape: NameEscaping) -> StoredUrl:
    """Read a listed URL. `_` is shown however it was written, so a dump has the real names."""
    if escape.swapped:
        info = item.known.info
        info.key = (info.key or default_key(info.url)).replace("_", "^")
        info.crawlID = info.crawlID.replace("_", "^")
    return StoredUrl(_read_known(item, escape), item.creation_date)


def _read_known(item: pb.URLItem, escape: NameEscaping) -> KnownUrl:
    return KnownUrl(read_info(item.known.info, escape), item.known.refetchable_from_date or None)


def read_deadline(text: str) -> float:
    """A write's deadline in seconds. Without one it is infinite."""
    return int(text) / 1000 if text.isdecimal() and len(text) < 20 else math.inf
