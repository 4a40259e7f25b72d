import importlib.util
import itertools

import pytest
import pytest_asyncio

from crawlkit.protocols.base import Request, Surroundings
from crawlkit.protocols.browser.settings import RenderSettings
from crawlkit.protocols.http.addresses import AddressFilter, AddressSettings
from crawlkit.protocols.middlewares import ProtocolStack, StackSettings
from crawlstore.hosts import HostLog
from tests.conftest import unavailable
from tests.web import Reply

STRANGER = "127.0.2.1"
"""The one loopback host that is not a seed."""
ACTIONS = [
    {"pattern": "/click", "click": ".more", "times": 5},
    {"pattern": "/scroll", "scroll": True, "times": 5},
    {"pattern": "/wait", "wait": "#late", "secs": 60},
    {"pattern": "/never", "wait": "#late", "secs": 0.1},
]


def script(source, **headers):
    return Reply(source, headers=headers, content_type="text/javascript")


def app(source, body=""):
    return Reply(f"<!doctype html><body>{body}<script>{source}</script>")


class Crawler:
    """The protocol stack, without a topology around it."""

    def __init__(self, folder, config):
        config = {"render.mode": "all", "fetcher.server.delay": 0} | config
        self.hosts = HostLog(folder / "hosts.db")
        addresses = AddressFilter(AddressSettings(), lambda host: host != STRANGER)
        surroundings = Surroundings(config, addresses, self.hosts)
        self.stack = ProtocolStack(StackSettings.read(config), surroundings, None)

    async def get(self, url, timeout_s=120):
        return await self.stack.fetch(Request(url, timeout_s=timeout_s))

    async def close(self):
        await self.stack.close()
        self.hosts.close()


@pytest.fixture(scope="session")
def chromium():
    if not (importlib.util.find_spec("playwright") and RenderSettings().find_browser()):
        unavailable("needs Playwright and Chromium")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(chromium, tmp_path_factory):
    """One browser for a module, since starting it is most of a test's time."""
    config = {"render.timeout.secs": 100, "render.max.requests": 20, "render.memory.mb": 400}
    config |= {"render.actions": ACTIONS, "render.quiet.secs": 0.3}
    crawler = Crawler(tmp_path_factory.mktemp("crawl"), config | {"http.content.limit": 100_000})
    yield crawler
    await crawler.close()


@pytest_asyncio.fixture
async def crawler(chromium, tmp_path):
    made = []

    def make(config):
        made.append(Crawler(tmp_path, config))
        return made[-1]

    yield make
    for protocol in made:
        await protocol.close()


_hosts = (f"127.0.3.{number}" for number in itertools.count(1))


@pytest.fixture
def web(web):
    """New hosts for each test, since the shared stack remembers their delays."""
    site = web.site
    web.site = lambda pages=(), host=None: site(pages, host=host or next(_hosts))
    return web
