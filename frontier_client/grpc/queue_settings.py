"""Remembers the delays, blocks and limits that a client has set.

The Java server forgets them when it restarts, so the client sets them again on each new connection.
"""

from typing import Literal, NamedTuple

from google.protobuf.message import Message

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from topology import clock
from topology.lru import LruCache

CAPACITY = 50_000


class QueueSetting(NamedTuple):
    """Names one setting of one queue, by the call that sets it."""

    rpc: Literal["SetDelay", "BlockQueueUntil", "SetCrawlLimit"]
    key: str
    crawl_id: str

    def request(self, value: float, escape: wire.NameEscaping, ahead_s: float = 0) -> Message:
        key, crawl_id = escape(self.key), escape(self.crawl_id)
        match self.rpc:
            case "SetDelay":
                delay = wire.to_count(value)
                return pb.QueueDelayParams(key=key, crawlID=crawl_id, delay_requestable=delay)
            case "BlockQueueUntil":
                until = wire.date(value + ahead_s, 0) if value > clock.now() else 0
                return pb.BlockQueueParams(key=key, crawlID=crawl_id, time=until)
            case "SetCrawlLimit":
                return pb.CrawlLimitParams(key=key, crawlID=crawl_id, limit=wire.to_count(value))


DEFAULT_DELAY = QueueSetting("SetDelay", "", "")


class QueueSettingCache:
    """The latest value of each setting. Beyond `CAPACITY`, the oldest are dropped."""

    def __init__(self) -> None:
        self._values = LruCache[QueueSetting, float](CAPACITY)

    def set(self, setting: QueueSetting, value: float) -> None:
        self._values.put(setting, value)
        self._values.use(DEFAULT_DELAY)  # It applies to all queues, so it is never the one to go.

    def get(self, setting: QueueSetting, default: float = 0) -> float:
        return self._values.get(setting, default)

    def forget(self, crawl_id: str, key: str | None = None) -> None:
        for setting in list(self._values):
            if setting.crawl_id == crawl_id and key in (None, setting.key):
                del self._values[setting]

    def in_force(self) -> list[tuple[QueueSetting, float]]:
        now = clock.now()
        return [
            (setting, value)
            for setting, value in self._values.items()
            if setting.rpc != "BlockQueueUntil" or value > now
        ]
