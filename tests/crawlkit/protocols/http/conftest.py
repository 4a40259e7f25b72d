import contextlib

import pytest

from crawlkit.protocols.base import Request, Surroundings
from crawlkit.protocols.http.addresses import AddressFilter, AddressSettings
from crawlkit.protocols.http.client import HttpClient
from crawlkit.protocols.http.response import FetchError
from tests.crawlkit.protocols.http.servers import Authority, RawSite, StubDns


class Client(HttpClient):
    async def get(self, url, **options):
        return await self.fetch(Request(url, **options))

    async def failure(self, url, **options):
        with pytest.raises(FetchError) as raised:
            await self.get(url, **options)
        return raised.value


@pytest.fixture
def dns():
    with contextlib.closing(StubDns()) as server:
        yield server


@pytest.fixture
def raw():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **more: stack.enter_context(contextlib.closing(RawSite(*args, **more)))


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
async def client(dns):
    """Makes clients that ask the stub for names, and may fetch from loopback."""
    made = []

    def make(config=(), seeds=()):
        usual = {"http.filter.ipaddress.exclude": "", "http.dns.servers": dns.address}
        config = usual | dict(config)
        addresses = AddressFilter(AddressSettings.read(config), seeds.__contains__)
        made.append(Client(Surroundings(config, addresses, archive=None)))
        return made[-1]

    yield make
    for each in made:
        await each.close()
