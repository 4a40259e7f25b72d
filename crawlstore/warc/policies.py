"""How WARC files are named, rotated and synced. Flux files make these by StormCrawler's names."""

import enum
import math
import secrets
import time


class SizeUnit(enum.Enum):
    KB, MB, GB, TB = 1 << 10, 1 << 20, 1 << 30, 1 << 40


class TimeUnit(enum.Enum):
    SECONDS, MINUTES, HOURS, DAYS = 1, 60, 3600, 86400


class FileNames:
    """Names that no other writer takes, wherever it runs."""

    path = ""
    """Empty is the crawl folder's."""
    prefix = "crawl"

    def next_name(self) -> str:
        timestamp = time.strftime("%Y%m%d%H%M%S", time.gmtime())
        return f"{self.prefix}-{timestamp}-{self._ending()}.warc.gz"

    def _ending(self) -> str:
        return secrets.token_hex(4)


class FileNameFormat(FileNames):
    """Names with a serial number, and the task's if there are several."""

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
    def __init__(self, count: float, unit: SizeUnit) -> None:
        self.max_bytes = math.ceil(_positive(count) * unit.value)
        self.max_age_s = math.inf

    def set_time_rotation_interval(self, count: float, unit: TimeUnit) -> None:
        self.max_age_s = _positive(count) * unit.value


class SyncPolicy:
    def __init__(self, count: int) -> None:
        self.count = int(_positive(count))


def local_path(location: str) -> str:
    """A path, from itself or from a `file:` URL."""
    scheme, is_url, _ = location.partition("://")
    if is_url and scheme.lower() != "file":
        raise ValueError(
            f"{scheme}:// is not supported. Use a folder on this machine, or mount one"
        )
    if location.lower().startswith("file:"):
        return "/" + location[len("file:") :].lstrip("/")
    return location


def _positive(count: float) -> float:
    if not 0 < count < math.inf:
        raise ValueError("the count must be above 0")
    return count
