"""A file download that is generated while it is sent."""

import asyncio
import contextlib
import logging
import re
from collections.abc import AsyncGenerator
from typing import Any, Self
from urllib.parse import quote

from fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from fluxcrawl.service.api.admission import STALL_S

log = logging.getLogger(__name__)

MEDIA_TYPES = {
    "jsonl": "application/x-ndjson",
    "json": "application/json",
    "csv": "text/csv",
    "tsv": "text/tab-separated-values",
    "parquet": "application/vnd.apache.parquet",
    "zip": "application/zip",
    "html": "text/html",
    "wacz": "application/wacz",
}
FILE_ANSWER: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The file, in chunks. If it cannot be finished, the last chunk never comes.",
        "content": {media_type: {} for media_type in MEDIA_TYPES.values()},
    }
}


class Download(Response):
    """A streamed response with a file name.

    If it fails midway, the connection ends without HTTP's last chunk, which clients notice.
    """

    def __init__(self, chunks: AsyncGenerator[bytes], first: bytes, title: str, form: str) -> None:
        self._chunks, self._first, self._name = chunks, first, _file_name(title, form)
        self.status_code, self.media_type, self.background = 200, MEDIA_TYPES[form], None
        disposition = f'attachment; filename="{_file_name(title, form, re.ASCII)}"'
        if not self._name.isascii():  # RFC 6266. curl reads only the plain one.
            disposition += f"; filename*=UTF-8''{quote(self._name)}"
        self.init_headers({"Content-Disposition": disposition, "Cache-Control": "no-store"})

    @classmethod
    async def begin(
        cls,
        request: Request,
        owner: str,
        made: AsyncGenerator[bytes | dict[str, str]],
        title: str,
        form: str,
    ) -> Self:
        """Waits for the first chunk, so that an early error can still become an error response.

        Before that chunk, `made` may yield headers for the response.
        """
        headers: dict[str, str] = {}

        async def in_turn() -> AsyncGenerator[bytes]:
            async with request.app.state.downloads.take(owner), contextlib.aclosing(made):
                async for chunk in made:
                    if isinstance(chunk, dict):
                        headers.update(chunk)
                    else:
                        yield chunk

        chunks = in_turn()
        download = cls(chunks, await anext(chunks, b""), title, form)
        download.headers.update(headers)
        return download

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with contextlib.aclosing(self._chunks):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            sending = asyncio.create_task(self._send_all(send))
            listening = asyncio.create_task(_hang_up(receive))
            try:
                await asyncio.wait([sending, listening], return_when=asyncio.FIRST_COMPLETED)
            finally:
                sending.cancel()
                listening.cancel()
                await asyncio.gather(sending, listening, return_exceptions=True)

    async def _send_all(self, send: Send) -> None:
        async def send_chunk(chunk: bytes, more: bool = True) -> None:
            async with asyncio.timeout(STALL_S):  # A client that stops reading holds a process.
                await send({"type": "http.response.body", "body": chunk, "more_body": more})

        try:
            await send_chunk(self._first)
            async for chunk in self._chunks:
                await send_chunk(chunk)
            await send_chunk(b"", more=False)
        except TimeoutError:
            log.warning("The download of %s was cut off: its client stopped reading.", self._name)
        except Exception as error:
            log.error("The download of %s failed: %s", self._name, error)


def _file_name(title: str, form: str, flags: int = 0) -> str:
    stem = re.sub(r"[^\w.]+", "-", title, flags=flags).strip("-.")
    return f"{stem or 'results'}.{form}"


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
