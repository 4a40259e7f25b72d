"""How WARC files are named, rotated and synced. Flux files make these by StormCrawler's names."""

import enum
import math
import secrets
import time


class SizeUnit(enum.Enum):
    """A unit for `RotationPolicy`, in bytes."""

    KB, MB, GB, TB = 1 << 10, 1 << 20, 1 << 30, 1 << 40


class TimeUnit(enum.Enum):
    """A unit for `RotationPolicy`, in seconds."""

    SECONDS, MINUTES, HOURS, DAYS = 1, 60, 3600, 86400


class FileNames:
    """Makes file names with a random part, so that no two writers choose the same."""

    path = ""
    """Empty is the crawl folder's."""
    prefix = "crawl"

    def next_name(self) -> str:
        timestamp = time.strftime("%Y%m%d%H%M%S", time.gmtime())
        return f"{self.prefix}-{timestamp}-{self._ending()}.warc.gz"

    def _ending(self) -> str:
        return secrets.token_hex(4)


class FileNameFormat(FileNames):
    """Makes file names with a serial number, and with the task's number if there are several."""

    task: int | None = None
    _serial = -1

    def with_path(self, path: str) -> None:
        self.path = local_path(path)

    def with_prefix(self, prefix: str) -> None:
        if not prefix or not prefix.isprintable() or {"/", "\\"} & set(prefix):
            raise ValueError(
                "the prefix must be part of a file's name; give the folder to withPath"
            )
        self.prefix = prefix

    def _ending(self) -> str:
        self._serial += 1
        return f"{self._serial:05}" if self.task is None else f"{self.task:02}-{self._serial:05}"


class RotationPolicy:
    """The size or age at which a file is closed and a new one begun."""

    def __init__(self, count: float, unit: SizeUnit) -> None:
        self.max_bytes = math.ceil(_positive(count) * unit.value)
        self.max_age_s = math.inf

    def set_time_rotation_interval(self, count: float, unit: TimeUnit) -> None:
        self.max_age_s = _positive(count) * unit.value


class SyncPolicy:
    """StormCrawler's count of records between syncs to disk."""

    def __init__(self, count: int) -> None:
        self.count = int(_positive(count))


def local_path(location: str) -> str:
    """The path that a plain path or a `file:` URL stands for."""
    scheme, is_url, _ = location.partition("://")
    if is_url and scheme.lower() != "file":
        raise ValueError(
            f"{scheme}:// is not supported. Use a folder on this machine, mount one, "
            "or run `fluxcrawl migrate`"
        )
    if location.lower().startswith("file:"):
        return "/" + location[len("file:") :].lstrip("/")
    return location


def _positive(count: float) -> float:
    if not 0 < count < math.inf:
        raise ValueError("the count must be above 0")
    return count
