"""Links, S3, retention, the address filter and crashes: they need settings of their own."""

import signal
import time
from datetime import datetime

import pytest

from tests.command import free_port
from tests.crawlstore.external import servers
from tests.service.crawl_requests.receivers import (
    Receiver,
    ask,
    get,
    notified,
    once,
    pages_at,
    settled,
)
from tests.service.serving import Service, eventually
from tests.web import flat_site, page, slowly

PUBLIC = "https://crawl.example.com/base"
ONE_SERVICE = pytest.mark.xdist_group("links")


def wait_past(moment):
    eventually(lambda: time.time() > datetime.fromisoformat(moment).timestamp())


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Its links are brief, and its filter allows the sites but not the receivers."""
    config = {
        "service.public.url": f"{PUBLIC}/",
        "service.requests.link.secs": 3,
        "service.requests.keep.days": 4 / 86_400,
        "http.filter.ipaddress.include": "127.0.1.0/24",
        "service.requests.recipients": "*",
    }
    with Service(tmp_path_factory.mktemp("service"), config=config) as running:
        yield running


@ONE_SERVICE
def test_a_link_is_signed_and_expires_and_then_all_is_removed(service, web):
    api = service.new_client()
    api.headers["Host"] = "elsewhere.example.com"
    request = settled(api, ask(api, web.site(flat_site(2)).url()))
    assert request["notification"] is None
    assert request["result"]["url"].startswith(f"{PUBLIC}/downloads/")
    link = request["result"]["url"].replace(PUBLIC, service.url)
    assert len(pages_at(link)) == 3

    start, payload, signature = link.rsplit(".", 2)
    for altered in (link[:-1], f"{start}.{payload[::-1]}.{signature}", f"{link}é"):
        assert (get(altered).status_code, get(altered).json()["title"]) == (403, "Bad link")

    wait_past(request["result"]["expires_at"])
    answer = get(link)
    assert answer.status_code == 410
    assert answer.headers["content-type"] == "application/problem+json"
    assert "This link expired at" in answer.json()["detail"]

    eventually(lambda: not api.items("/crawl-requests"))
    assert api.items("/jobs") == []


def test_a_result_is_on_s3_until_it_is_removed_and_an_outage_loses_none(tmp_path, web):
    with servers.service("seaweedfs", tmp_path / "s3") as server:
        place = servers.S3(server)
        config = place.config | {
            "service.requests.s3.prefix": f"{place.own}/",
            "service.requests.link.secs": 3,
            "service.requests.keep.days": 5 / 86_400,
        }
        with Service(tmp_path / "service", config=config) as service:
            eventually(lambda: _answers(place))
            api, site = service.api, web.site(flat_site(3))
            request = settled(api, ask(api, site.url()))
            link = request["result"]["url"]
            assert link.startswith(f"http://{server.address}/crawl/"), service.log
            assert pages_at(link).keys() == set(map(site.url, site.pages))

            wait_past(request["result"]["expires_at"])
            eventually(lambda: get(link).status_code == 403, timeout=5)
            assert "expired" in get(link).text
            eventually(lambda: not api.items("/crawl-requests"))
            assert place.files() == {}

            server.kill()
            link = settled(api, ask(api, site.url(), 6))["result"]["url"]
            assert link.startswith(service.url)
            assert len(pages_at(link)) == 4
            assert "the upload to S3 failed" in service.log
            assert "local-secret" not in service.log


def _answers(place):
    from obstore.exceptions import BaseError

    try:
        return place.files() == {}
    except (BaseError, FileNotFoundError):
        return False


@ONE_SERVICE
def test_what_the_operator_has_not_allowed_is_not_sent(client, web):
    with Receiver() as receiver:
        url = web.site(flat_site(0)).url()
        for channel, to, words in (
            ("email", "reader@example.org", "service.mail.host"),
            ("sms", "+15555550123", "service.sms.url"),
            ("callback", receiver.url, "address filter"),
            ("callback", receiver.url.replace("127.0.0.1", "2130706433"), "address filter"),
            ("callback", receiver.url.replace("127.0.0.1", "[::ffff:7f00:1]"), "address filter"),
        ):
            [error] = ask(client, url, expect=422, notification={channel: to})["errors"]
            assert error["field"] == f"notification.{channel}"
            assert words in error["detail"]
            client.call("PUT", "/me/notification", 422, json={channel: to})

        by_name = receiver.url.replace("127.0.0.1", "localhost")
        shown = notified(client, ask(client, url, notification={"callback": by_name}))
        assert (shown["notification"]["state"], shown["notification"]["attempts"]) == ("failed", 1)
        assert "address filter" in shown["notification"]["error"]
        assert receiver.posts == []


@pytest.fixture
def receivers():
    with Receiver(None) as hanging, Receiver(503) as failing, Receiver() as working:
        yield hanging, failing, working


def test_sigkill_loses_no_notification(tmp_path, web, receivers):
    """One is being sent, one waits for its retry, and one is for a crawl that still runs."""
    hanging, failing, working = receivers
    options = {
        "port": free_port(),
        "config": {"service.requests.retry.delays": [4], "topology.message.timeout.secs": 30},
    }
    quick = web.site(flat_site(2))
    slow = web.site(flat_site(2) | {"/p1": slowly(page(), 60)})
    with Service(tmp_path, **options) as service:
        api = service.api
        secret = api.call("GET", "/me/callback-secret")["secret"]
        requests = [
            ask(api, site.url(), notification={"callback": receiver.url})
            for site, receiver in ((quick, hanging), (quick, failing), (slow, working))
        ]
        eventually(lambda: hanging.posts and "/p1" in slow.paths)
        notice = once(api, requests[1], lambda request: request["notification"]["attempts"])[
            "notification"
        ]
        service.signal_group(signal.SIGKILL)
    assert (notice["state"], notice["error"]) == ("waiting", "The callback answered HTTP 503.")
    assert [len(receiver.posts) for receiver in receivers] == [1, 1, 0]

    slow.pages["/p1"] = page()
    with Service(tmp_path, **options) as service:
        for request, receiver in zip(requests, receivers, strict=True):
            assert notified(service.api, request)["notification"]["state"] == "sent"
            assert len({(post.headers["webhook-id"], post.body) for post in receiver.posts}) == 1
            assert receiver.posts[-1].is_signed_with(secret)
            assert len(pages_at(receiver.posts[-1].json()["data"]["result"]["url"])) == 3
    assert [len(receiver.posts) for receiver in receivers] == [2, 2, 1]
    assert failing.posts[1].time >= datetime.fromisoformat(notice["next_attempt_at"]).timestamp()
