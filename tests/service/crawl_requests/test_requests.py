"""Crawl requests through the real command, with every channel."""

import base64
import csv
import io
import re
import time
from datetime import datetime
from urllib.parse import parse_qsl

import pytest

from tests.command import free_port
from tests.service.crawl_requests.receivers import (
    MAIL_LOGIN,
    Mailbox,
    Receiver,
    ask,
    get,
    notified,
    once,
    pages_at,
    settled,
)
from tests.service.serving import Service, eventually
from tests.web import Web, flat_site, page, robots, slowly

pytestmark = [
    pytest.mark.xdist_group("requests"),
    pytest.mark.filterwarnings("ignore:Session.login_data is deprecated"),
]
UNUSED = "site.invalid"


@pytest.fixture(scope="module")
def mailbox(tmp_path_factory):
    with Mailbox(tmp_path_factory.mktemp("mail")) as running:
        yield running


@pytest.fixture(scope="module")
def gateway():
    with Receiver() as running:
        yield running


@pytest.fixture(scope="module")
def service(tmp_path_factory, mailbox, gateway):
    config = mailbox.config | {
        "service.sms.url": gateway.url,
        "service.sms.user": "AC1",
        "service.sms.password": "the-gateway-token",
        "service.sms.from": "+15555550100",
        "service.requests.retry.delays": [0.1, 0.2],
        "service.requests.recipients": "*",
        "service.max.jobs": 2,
        "fetcher.retry.delays": [0],
    }
    with Service(tmp_path_factory.mktemp("service"), config=config) as running:
        yield running
        for unwanted in ("Traceback", "held up", "the-gateway-token", "hook-token", MAIL_LOGIN[1]):
            assert unwanted not in running.log, running.log


@pytest.fixture(scope="module")
def web():
    """One for all, so that no test finds another's host paused or its pages fresh."""
    sites = Web()
    yield sites
    sites.close()


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


def endless_site(web):
    return web.site(flat_site(500) | {"/robots.txt": robots("User-agent: *\nCrawl-delay: 0.3")})


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def test_a_complete_result_is_announced_by_a_signed_callback(service, client, web, receiver):
    site, start = web.site(flat_site(5) | {"/p0": page("/missing")}), time.time()
    request = ask(client, site.url(), notification={"callback": receiver.url})
    assert (request["state"], request["freshness"], request["partially"]) == ("running", 1, True)

    shown = notified(client, request)
    [post] = receiver.posts
    assert post.path == "/hook?token=the-hook-token"
    assert post.is_signed_with(client.call("GET", "/me/callback-secret")["secret"])
    assert not post.is_signed_with(service.api.call("GET", "/me/callback-secret")["secret"])
    assert (post.json()["format"], post.json()["type"]) == (1, "crawl_request.completed")
    result = post.json()["data"]["result"]
    assert result == shown["result"]
    assert (result["complete"], result["pages"], result["failed"]) == (True, 6, 1)
    oldest, newest = seconds(result["oldest_page_at"]), seconds(result["newest_page_at"])
    assert int(start) <= oldest <= newest <= post.time
    assert pages_at(result["url"]).keys() == set(map(site.url, site.pages))
    assert client.job(request["id"])["state"] == "finished"


def test_email_goes_to_the_stored_preference(client, web, mailbox):
    client.call("PUT", "/me/notification", json={"email": "reader@example.org"})
    assert client.call("GET", "/me")["notification"] == {"email": "reader@example.org"}
    site = web.site(flat_site(2))
    result = notified(client, ask(client, site.url(), format="csv"))["result"]

    [message] = mailbox.to("reader@example.org")
    assert message["Subject"] == f"Your crawl of {site.host} is complete"
    assert result["oldest_page_at"].replace("T", " ").rstrip("Z") in message.get_content()
    assert result["url"] in message.get_payload().splitlines()  # Even before any decoding.
    rows = csv.DictReader(io.StringIO(get(result["url"]).content.decode("utf-8-sig")))
    assert {row["title"] for row in rows} == {"Front", "/p0", "/p1"}

    assert ask(client, site.url(), notification={})["notification"] is None
    client.call("PUT", "/me/notification", json={})
    assert client.call("GET", "/me")["notification"] is None


def test_a_text_message_goes_through_the_gateway(client, web, gateway):
    site = web.site(flat_site(1))
    notified(client, ask(client, site.url(), notification="+1 (555) 555-0123"))
    [post] = gateway.posts
    form = dict(parse_qsl(post.body.decode()))
    assert (form["To"], form["From"]) == ("+15555550123", "+15555550100")
    assert base64.b64decode(post.headers["Authorization"][6:]) == b"AC1:the-gateway-token"
    assert re.search(r"is complete\. It has 2 pages, crawled .* UTC", form["Body"])
    assert len(pages_at(form["Body"].split()[-1])) == 2


def test_at_the_deadline_there_is_a_part_or_an_honest_word_or_silence(service, web, receiver):
    """All at once, since each must wait for its deadline, and beside a receiver that hangs."""
    api, told = service.api, {"notification": {"callback": receiver.url}}
    with Receiver(None) as hanging:
        ask(api, web.site(flat_site(1)).url(), notification={"callback": hanging.url})
        eventually(lambda: hanging.posts)
        partial = ask(api, endless_site(web).url(), 7, **told)
        silent = ask(api, endless_site(web).url(), 7, partially=False, **told)
        empty = ask(api, web.site({"/": slowly(page(), 60)}).url(), 7, **told)
        partial, silent, empty = (notified(api, request) for request in (partial, silent, empty))
    posts = {post.json()["data"]["id"]: post for post in receiver.posts}
    assert posts.keys() == {partial["id"], empty["id"]}

    post = posts[partial["id"]]
    result = post.json()["data"]["result"]
    assert partial["deadline"] - 4 < post.time < partial["deadline"]
    assert (partial["state"], result["complete"]) == ("partial", False)
    assert 0 < result["pages"] == len(pages_at(result["url"])) < 500

    post = posts[empty["id"]]
    assert post.time < empty["deadline"]
    assert (empty["state"], post.json()["data"]["result"]) == ("failed", None)
    assert post.json()["data"]["reason"] == "No page could be fetched before the deadline."

    assert (silent["state"], silent["result"]) == ("expired", None)
    assert "partial data was not wanted" in silent["reason"]
    assert seconds(silent["settled_at"]) >= silent["deadline"] - 0.001
    assert (silent["notification"]["state"], silent["notification"]["attempts"]) == ("withheld", 0)
    assert {api.job(request["id"])["state"] for request in (partial, silent, empty)} == {"stopped"}


def test_fresh_pages_are_not_fetched_again(client, web):
    site = web.site(flat_site(4))
    first = settled(client, ask(client, site.url()))["result"]
    hits = len(site.hits)
    eventually(lambda: time.time() > seconds(first["newest_page_at"]) + 2)

    asked = time.time()
    again = settled(client, ask(client, site.url(), freshness=0.5))["result"]
    assert len(site.hits) == hits
    assert pages_at(again["url"]).keys() == pages_at(first["url"]).keys()
    assert seconds(again["newest_page_at"]) < int(asked)

    for days in (0, 0.01 / 86_400):
        before = len(site.paths)
        settled(client, ask(client, site.url(), freshness=days))
        assert len(site.paths) == before + 5


def test_a_file_does_not_grow_with_its_job(client, web):
    site = web.site({"/": page(), "/later": page()})
    request = settled(client, ask(client, site.url()))
    client.call("POST", f"/jobs/{request['id']}/seeds", json={"seeds": [site.url("/later")]})
    assert client.wait_for(request["id"])["counts"]["fetched"] == 2
    assert list(pages_at(request["result"]["url"])) == [site.url()]

    client.call("DELETE", f"/jobs/{request['id']}")
    assert get(request["result"]["url"]).status_code == 410


def test_an_unreachable_site_fails_with_the_reason(client, mailbox):
    url = f"http://127.0.0.1:{free_port()}/"
    request = ask(client, url, partially=False, notification="sorry@example.org")
    shown = notified(client, request)
    assert (shown["state"], shown["result"]) == ("failed", None)
    assert "connection refused" in shown["reason"]
    [message] = mailbox.to("sorry@example.org")
    assert shown["reason"] in message.get_content()


@pytest.mark.parametrize(
    ("statuses", "state", "attempts", "error"),
    [
        ([500, 307], "sent", 3, None),
        ([503] * 9, "failed", 3, "The callback answered HTTP 503."),
        ([410], "failed", 1, "The callback answered HTTP 410."),
    ],
)
def test_a_callback_is_retried_within_bounds(client, web, statuses, state, attempts, error):
    with Receiver(*statuses) as receiver:
        request = ask(client, web.site(flat_site(0)).url(), notification=receiver.url)
        notice = notified(client, request)["notification"]
    assert (notice["state"], notice["attempts"], notice["error"]) == (state, attempts, error)
    assert len(receiver.posts) == attempts
    assert len({(post.path, post.headers["webhook-id"], post.body) for post in receiver.posts}) == 1


def test_an_address_that_does_not_exist_is_not_tried_again(client, web):
    url = web.site(flat_site(0)).url()
    shown = notified(client, ask(client, url, notification={"email": "nobody@example.org"}))
    assert (shown["notification"]["state"], shown["notification"]["attempts"]) == ("failed", 1)
    assert shown["state"] == "completed"


def test_requests_are_their_owners_and_count_as_jobs(service, client, web, receiver):
    url, other = endless_site(web).url(), service.new_client()
    made = [ask(client, url, notification={"callback": receiver.url}) for _ in range(2)]
    assert ask(client, url, expect=429)["title"] == "Too many jobs"

    ids = [request["id"] for request in made]
    assert [request["id"] for request in client.items("/crawl-requests", limit=1)] == ids[::-1]
    assert {request["id"] for request in service.api.items("/crawl-requests")} >= set(ids)
    assert other.items("/crawl-requests") == []
    other.call("GET", f"/crawl-requests/{ids[0]}", 404)

    for request in made:
        client.call("DELETE", f"/jobs/{request['id']}")
        shown = once(client, request, lambda request: request["state"] == "cancelled")
        assert shown["notification"]["state"] == "withheld"
    assert receiver.posts == []


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"deadline": 1}, "deadline", "in the past"),
        ({"deadline": time.time() * 1000}, "deadline", "milliseconds"),
        ({"deadline": time.time() + 1e8}, "deadline", "90 days"),
        ({"deadline": 1e300}, "deadline", "90 days"),
        ({"deadline": "tomorrow"}, "deadline", "number"),
        ({"freshness": -1}, "freshness", "0"),
        ({"partial": True}, "partial", "no such field"),
        ({"url": "site.invalid"}, "url", "write https://site.invalid"),
        ({"url": f"http://{UNUSED}/\tmax.depth=1"}, "url", "tabs"),
        ({"url": ""}, "url", "not an http"),
        ({"notification": {"email": "a@b.org\r\nBcc: c@b.org"}}, "notification.email", "one"),
        ({"notification": {"email": "a@b.org\n"}}, "notification.email", "one address"),
        ({"notification": {"sms": "5550123"}}, "notification.sms", "country"),
        ({"notification": {"callback": f"ftp://{UNUSED}/"}}, "notification.callback", "http"),
        ({"notification": {"email": "a@b.org", "sms": "+15555550123"}}, "notification", "only one"),
    ],
)
def test_a_mistake_is_refused_by_its_field(client, fields, field, words):
    [error] = ask(client, **{"url": f"http://{UNUSED}/"} | fields, expect=422)["errors"]
    assert error["field"] == field
    assert words in error["detail"]
    assert client.items("/jobs") == []
