"""A Chromium without network access, started on demand and again whenever it has died.

It is connected to us by pipes, through Playwright's driver, and so ends when we are killed.
"""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator

from playwright.async_api import Browser, BrowserContext, Playwright, async_playwright

from crawlkit.protocols.browser.memory import enforce_memory_limit
from crawlkit.protocols.browser.settings import RenderSettings

log = logging.getLogger(__name__)

START_WITHIN_S = 60
CLOSE_WITHIN_S = 15

_FLAGS = (
    # Whatever escapes interception, such as a WebSocket, meets a proxy that cannot be resolved.
    "--proxy-server=http://dead-end.invalid",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--no-first-run",
    "--block-new-web-contents",
    "--blink-settings=imagesEnabled=false",
)
_WITHOUT_WEBRTC = "delete window.RTCPeerConnection; delete window.webkitRTCPeerConnection;"


class Chromium:
    def __init__(self, settings: RenderSettings, user_agent: str) -> None:
        self._settings = settings
        self._user_agent = user_agent
        self._slots = asyncio.Semaphore(settings.tabs)
        self._driver: Playwright | None = None
        self._browser: Browser | None = None
        self._starting: asyncio.Task[Browser] | None = None
        self._memory_guard: asyncio.Task[None] | None = None
        self._leases: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def context(self) -> AsyncIterator[BrowserContext]:
        """A blank profile. A task of its own opens and closes it, so leaving never waits."""
        await self._slots.acquire()
        opened: asyncio.Future[BrowserContext] = asyncio.get_running_loop().create_future()
        returned = asyncio.Event()
        lease = asyncio.create_task(self._lend(opened, returned))
        self._leases.add(lease)
        lease.add_done_callback(self._leases.discard)
        try:
            yield await opened
        finally:
            returned.set()

    async def close(self) -> None:
        for lease in self._leases:
            lease.cancel()
        # A driver that is interrupted as it starts cannot be stopped.
        tasks = [*self._leases, *filter(None, [self._starting])]
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._stop()

    async def _lend(self, opened: asyncio.Future[BrowserContext], returned: asyncio.Event) -> None:
        browser = None
        try:
            browser = await self._running()
            try:
                context = await self._new_context(browser)
            except Exception:  # It may have died a moment ago, which is not this page's doing.
                if browser is self._browser:
                    self._browser = None
                browser = await self._running()
                context = await self._new_context(browser)
            if not opened.done():
                opened.set_result(context)
            await returned.wait()
            await asyncio.wait_for(context.close(), CLOSE_WITHIN_S)
        except Exception as error:  # A lost driver raises a bare Exception.
            if not opened.done():
                opened.set_exception(error)
            if browser is self._browser:
                self._browser = None  # It no longer obeys, so the next page gets a new one.
        finally:
            self._slots.release()

    async def _new_context(self, browser: Browser) -> BrowserContext:
        async with asyncio.timeout(START_WITHIN_S):
            context = await browser.new_context(
                user_agent=self._user_agent, service_workers="block", accept_downloads=False
            )
            await context.add_init_script(_WITHOUT_WEBRTC)
        return context

    async def _running(self) -> Browser:
        if self._browser and self._browser.is_connected():
            return self._browser
        if self._starting is None or self._starting.done():
            self._starting = asyncio.create_task(self._start())
        return await asyncio.shield(self._starting)

    async def _start(self) -> Browser:
        await self._stop()
        self._driver = await async_playwright().start()
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        try:
            self._browser = browser = await self._driver.chromium.launch(
                executable_path=self._settings.find_browser(),
                args=_FLAGS,
                ignore_default_args=["--disable-popup-blocking"],
                chromium_sandbox=not is_root,  # As root, it does not start with one.
                handle_sigint=False,  # The crawl finishes its pages first.
                handle_sigterm=False,
                timeout=START_WITHIN_S * 1000,
            )
        except Exception as error:
            log.warning("The browser does not start: %.2000s", error)
            raise
        limit_bytes = self._settings.memory_mb << 20
        self._memory_guard = asyncio.create_task(
            enforce_memory_limit(browser, limit_bytes, lambda: bool(self._leases))
        )
        return browser

    async def _stop(self) -> None:
        driver, self._driver, self._browser = self._driver, None, None
        if self._memory_guard:
            self._memory_guard.cancel()
            await asyncio.gather(self._memory_guard, return_exceptions=True)
        if driver:
            with contextlib.suppress(Exception):  # It may be dead already.
                await asyncio.wait_for(driver.stop(), CLOSE_WITHIN_S)  # Closes its browser too.
