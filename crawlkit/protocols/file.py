"""The `file` protocol: reads what is under `file.protocol.root`, and nothing else."""

import asyncio
import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from crawlkit.protocols import file_trees
from crawlkit.protocols.base import Protocol, Request, Surroundings, byte_limit
from crawlkit.protocols.http.response import FetchError
from crawlkit.protocols.http.settings import HttpSettings
from crawlkit.protocols.settings import FileSettings
from crawlkit.records import Page
from topology import clock

_STATUSES = {
    errno.ENOENT: 404,
    errno.ENOTDIR: 404,
    errno.ENAMETOOLONG: 404,
    errno.EACCES: 403,
    errno.EPERM: 403,
    errno.ELOOP: 403,
}


class FileReader(Protocol):
    has_robots_txt = False
    paced = False

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._http = HttpSettings.read(surroundings.config)
        self._root = Path(FileSettings.read(surroundings.config).root).resolve()

    async def fetch(self, request: Request) -> Page:
        started = clock.now()
        if request.withdrawn():
            raise FetchError("withdrawn")
        content = _Content(byte_limit(request, self._http.limit_bytes))
        path = file_trees.path_of(request.url)
        if path is None:
            return Page(request.url, http_status=404, fetched_at=started)
        try:
            async with asyncio.timeout(request.timeout_s):
                page = await asyncio.to_thread(self._answer, request.url, path, content)
        except TimeoutError:
            if not (self._http.keep_partial and content.chunks):
                raise FetchError("timed out", "the whole fetch took too long") from None
            page = content.page(request.url, path, "time")
        except OSError as error:
            if error.errno not in _STATUSES:
                raise FetchError("cannot read", error.strerror or "") from error
            page = Page(request.url, http_status=_STATUSES[error.errno])
        finally:
            content.abandoned = True
        return page.replace(fetched_at=started)

    def _answer(self, url: str, path: bytes, content: "_Content") -> Page:
        real = Path(os.path.realpath(os.fsdecode(path)))
        if not real.is_relative_to(self._root):
            return Page(url, http_status=403)
        mode = real.lstat().st_mode
        is_directory = stat.S_ISDIR(mode)
        if not (is_directory or stat.S_ISREG(mode)):  # Even opening a device can have effects.
            return Page(url, http_status=403)
        # One URL for each file, or a symlink to a parent would make the tree endless.
        proper = os.fsencode(real).rstrip(b"/") + b"/" * is_directory
        if path != proper:
            return file_trees.redirect_page(url, proper)
        with _opened(self._root, real) as descriptor:
            if is_directory:
                with os.scandir(descriptor) as found:
                    return file_trees.listing_page(url, path, map(_entry, found), content.limit)
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                return Page(url, http_status=403)
            content.read(descriptor)
        return content.page(url, path)


class _Content:
    """A file's bytes, read by a thread. A timeout cannot interrupt it, but sets `abandoned`."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.chunks: list[bytes] = []
        self.abandoned = False

    def read(self, descriptor: int) -> None:
        size = 0
        while size <= self.limit and not self.abandoned:
            if not (chunk := os.read(descriptor, file_trees.CHUNK)):
                return
            self.chunks.append(chunk)
            size += len(chunk)

    def page(self, url: str, path: bytes, truncated: str = "") -> Page:
        data = b"".join(self.chunks[:])
        truncated = "length" if len(data) > self.limit else truncated
        return file_trees.file_page(url, path, data[: self.limit], truncated)


def _entry(found: os.DirEntry[str]) -> file_trees.DirectoryEntry:
    return file_trees.DirectoryEntry(os.fsencode(found.name), found.is_dir(follow_symlinks=False))


@contextlib.contextmanager
def _opened(root: Path, real: Path) -> Iterator[int]:
    """Opens one name at a time, so that a symlink made since the check cannot lead outside."""
    if sys.platform == "win32":
        raise NotImplementedError  # `FileSettings` refuses a root there.
    descriptor = None
    try:
        for name in (str(root), *real.relative_to(root).parts):
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            parent, descriptor = descriptor, os.open(name, flags, dir_fd=descriptor)
            if parent is not None:
                os.close(parent)
        assert descriptor is not None
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)
