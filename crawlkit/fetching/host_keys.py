"""The queue key of a URL, which decides what counts as one host for politeness."""

from crawlkit.urls import PartitionMode, normalize, queue_key
from topology.settings import Settings, setting

NO_HOST = "_DEFAULT_"


class PartitionSettings(Settings):
    mode: PartitionMode = setting(
        "partition.url.mode",
        "byHost",
        "What shares a fetcher and its delay: a host name, a registered domain or an address.",
        agreed=True,
    )


def key_of(url: str, mode: PartitionMode) -> str:
    """`queue_key` for a URL from anywhere. The fetcher reports one that is malformed."""
    normal = normalize(url)
    return queue_key(normal, mode) if normal else NO_HOST
