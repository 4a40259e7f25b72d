"""A download that is made as it is sent."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator
from typing import Self

from fastapi import Response
from starlette.types import Receive, Scope, Send

from fluxcrawl.service.api.gate import STALL_S

log = logging.getLogger(__name__)


class Download(Response):
    """If it fails midway, the connection ends without HTTP's last chunk, which clients notice."""

    def __init__(self, chunks: AsyncGenerator[bytes], first: bytes, name: str, kind: str) -> None:
        self._chunks, self._first, self._name = chunks, first, name
        self.status_code, self.media_type, self.background = 200, kind, None
        disposition = f'attachment; filename="{name}"'
        self.init_headers({"Content-Disposition": disposition, "Cache-Control": "no-store"})

    @classmethod
    async def begin(cls, chunks: AsyncGenerator[bytes], name: str, kind: str) -> Self:
        """What goes wrong before the first chunk is raised here, while it can still be told."""
        return cls(chunks, await anext(chunks, b""), name, kind)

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


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
