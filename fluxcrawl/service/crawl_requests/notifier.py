"""Makes one attempt at a notification, on whichever channel it is for."""

import asyncio
from collections import defaultdict

from crawlkit.protocols.http.tls import HttpTlsSettings
from fluxcrawl.service.crawl_requests.entries import Channel, CrawlRequest
from fluxcrawl.service.crawl_requests.http_notifications import Callbacks, TextMessages
from fluxcrawl.service.crawl_requests.mail import Mail
from fluxcrawl.service.crawl_requests.recipients import is_allowed
from fluxcrawl.service.crawl_requests.sending import ATTEMPT_S, SendError
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.crawl_requests.spec import NOT_A_RECIPIENT, recipients_of
from fluxcrawl.service.jobs.coordinator import Coordinator

AT_ONCE = 8


class Notifier:
    """Sends a notification by email, text message or callback, within a time limit."""

    def __init__(self, coordinator: Coordinator, settings: RequestSettings) -> None:
        self._store, self._config = coordinator.store, coordinator.config
        ca_file = HttpTlsSettings.read(coordinator.config).ca_file
        self._callbacks = Callbacks(coordinator.store, coordinator.config, ca_file)
        self._channels: dict[Channel, Mail | TextMessages | Callbacks] = {
            "email": Mail(settings.mail, ca_file),
            "sms": TextMessages(settings.sms, ca_file),
            "callback": self._callbacks,
        }
        # By client and channel, so that a server that hangs keeps nobody else waiting.
        self._slots = defaultdict[tuple[str, Channel], asyncio.Semaphore](
            lambda: asyncio.Semaphore(AT_ONCE)
        )

    async def close(self) -> None:
        await self._callbacks.close()

    async def send(self, request: CrawlRequest) -> None:
        """Raises `SendError` if the attempt fails."""
        notice = request.notice
        assert notice
        if not is_allowed(notice, recipients_of(request.owner, self._store, self._config)):
            raise SendError(NOT_A_RECIPIENT)  # It is retried, since the operator may yet allow it.
        try:
            async with self._slots[request.owner, notice.channel], asyncio.timeout(ATTEMPT_S):
                await self._channels[notice.channel].send(request, notice.to)
        except TimeoutError:
            raise SendError(f"There was no answer within {ATTEMPT_S} s.") from None
