"""Which hosts go to the same fetcher."""

from unittest import mock

import pytest

from bolts.partitioner import PartitionerBolt, PartitionerSettings
from crawlkit.records import CrawlUrl

HOSTS = "id.shop.com", "www.shop.com", "api.partner.com", "a.other.com", "b.other.com"
LOGIN = {"http.login": {"url": "https://id.shop.com/", "fields": {"user": "me"}}}


@pytest.mark.parametrize(
    ("config", "groups"),
    [
        ({}, [0, 1, 2, 3, 4]),
        (LOGIN, [0, 0, 2, 3, 4]),
        (LOGIN | {"http.credentials.hosts": ["*.partner.com"]}, [0, 0, 0, 3, 4]),
        ({"crawl.parse": "shop.py:login"}, [0, 0, 2, 3, 3]),
    ],
)
async def test_hosts_that_may_share_a_login_share_a_fetcher(config, groups):
    bolt, ticket = PartitionerBolt(), mock.Mock()
    bolt.settings = PartitionerSettings.read(config)
    await bolt.open()
    for host in HOSTS:
        bolt.accept(CrawlUrl(f"https://{host}/"), ticket)
    await bolt.close()
    keys = [call.args[0].key for call in ticket.emit.call_args_list]
    assert list(map(keys.index, keys)) == groups
