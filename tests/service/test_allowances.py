"""What a key is allowed: its name, private hosts, recipients and storage."""

import asyncio
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawlkit.protocols.browser.settings import RenderSettings
from crawlkit.protocols.http.addresses import AddressFilter, AddressSettings
from fluxcrawl.service.crawl_requests.entries import Notice
from fluxcrawl.service.crawl_requests.recipients import is_allowed, pattern_of
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.quota_enforcer import QuotaEnforcer
from fluxcrawl.service.state import api_keys
from fluxcrawl.service.state.allowances import Allowance, allowance_of
from tests.command import fluxcrawl, free_port
from tests.conftest import unavailable
from tests.crawlkit.protocols.http.servers import StubDns
from tests.gate import GrowingSite
from tests.service.api.conftest import ApiHarness
from tests.service.crawl_requests.receivers import Receiver, ask, notified, once, settled
from tests.service.serving import KEY, Service, eventually
from tests.web import Reply, flat_site, page, redirect

pytestmark = pytest.mark.xdist_group("allowances")
PUBLIC, PRIVATE, OTHER = "127.0.1.0/24", "127.0.2.1", "127.0.2.2"


@pytest.fixture(scope="module")
def dns():
    stub = StubDns()
    stub.point("wiki.corp.test", "wiki.other.test", at=PRIVATE)
    yield stub
    stub.close()


@pytest.fixture(scope="module")
def service(tmp_path_factory, dns):
    """The address filter is on, and only `PUBLIC` stands for the open web."""
    config = {
        "http.filter.ipaddress.exclude": None,
        "http.filter.ipaddress.allow": PUBLIC,
        "http.dns.servers": dns.address,
        "render.mode": "pattern",
        "render.patterns": ["/rendered"],
        "service.requests.retry.delays": [0.2] * 300,
    }
    if not RenderSettings().find_browser():
        config |= {"render.mode": "none"}
    with Service(tmp_path_factory.mktemp("service"), config=config) as running:
        yield running
        assert "Traceback" not in running.log, running.log


def allow(service, client, **fields):
    return service.api.call("PATCH", f"/keys/{client.id}", json=fields)


def named(site, name):
    return site.url().replace(site.host, name)


def test_only_the_key_that_is_allowed_reaches_a_private_host(service, web):
    inside, other = web.site(flat_site(1), host=PRIVATE), web.site(flat_site(1), host=OTHER)
    public = web.site({"/in": redirect(inside.url("/p0")), "/out": redirect(other.url())})
    wiki, alias = named(inside, "wiki.corp.test"), named(inside, "wiki.other.test")
    seeds = wiki, alias, inside.url(), public.url("/in"), public.url("/out")

    def fetched(client):
        rows = client.export(client.wait_for(client.create(*seeds, scope="any"))["id"])
        assert rows[other.url()]["error"].startswith("address not allowed")
        return {url for url, row in rows.items() if row["status"] == "FETCHED"}

    def both_pages(*roots):
        return {root + path for root in roots for path in ("", "p0")}

    assert fetched(service.new_client(hosts=["*.Corp.test"])) == both_pages(wiki)
    assert fetched(service.new_client(hosts=[PRIVATE])) == both_pages(wiki, alias, inside.url())
    before = len(inside.hits)
    stranger = service.new_client()
    assert fetched(stranger) == set()
    assert (len(inside.hits), other.hits) == (before, [])
    own = {"seeds": [wiki], "config": {"http.filter.ipaddress.allow": PRIVATE}}
    stranger.call("POST", "/jobs", 422, json=own)


def test_a_change_of_hosts_holds_for_jobs_that_exist(service, client, web):
    site = GrowingSite(web.site(host=PRIVATE), width=1).site
    job = client.create(site.url(), config={"fetcher.server.delay": 0.05})
    assert "the key's `hosts`" in client.wait_for(job, "failed")["error"]

    allow(service, client, hosts=["127.0.2.0/24"])
    client.call("POST", f"/jobs/{job}/start")
    web.wait_until(lambda: len(site.hits) > 5)
    allow(service, client, hosts=[])

    assert client.wait_for(job)["counts"]["failed"] == 1


def test_a_private_page_is_not_reused_for_another_key_or_once_it_is_forbidden(service, web):
    site, client = web.site(flat_site(1), host=PRIVATE), service.new_client(hosts=[PRIVATE])
    for _ in range(2):
        assert settled(client, ask(client, site.url()))["result"]["pages"] == 2
    assert site.paths.count("/") == 1

    allow(service, client, hosts=[])
    for other in (client, service.new_client()):
        assert "address not allowed" in settled(other, ask(other, site.url()))["reason"]


def test_a_running_request_reuses_no_private_page_once_it_is_forbidden(service, web):
    inside = web.site(flat_site(0), host=PRIVATE)
    growing = GrowingSite(web.site(), width=1)
    client, wiki = service.new_client(hosts=[PRIVATE]), named(inside, "wiki.corp.test")
    assert settled(client, ask(client, wiki))["result"]["pages"] == 1
    job = ask(client, growing.site.url())["id"]
    web.wait_until(lambda: len(growing.site.hits) > 3)

    allow(service, client, hosts=[])
    client.wait_for(client.create(wiki), "failed")  # The worker has heard.
    client.call("POST", f"/jobs/{job}/seeds", json={"seeds": [wiki]})
    growing.stop()
    client.wait_for(job)
    assert client.export(job)[wiki]["error"].startswith("address not allowed")


def test_the_browser_reaches_only_the_keys_hosts(service, web):
    if not RenderSettings().find_browser():
        unavailable("needs Chromium")
    script = Reply("document.write('loaded')", content_type="text/javascript")
    inside, other = (web.site({"/a.js": script}, host=host) for host in (PRIVATE, OTHER))
    scripts = "".join(f'<script src="{site.url("/a.js")}"></script>' for site in (inside, other))
    url = web.site({"/rendered": page(body=f"Text {scripts}")}).url("/rendered")

    for hosts, count in ([PRIVATE], 1), ([], 0):
        client = service.new_client(hosts=hosts)
        client.wait_for(job := client.create(url))
        assert client.export(job)[url]["text"].count("loaded") == count
    assert (inside.paths.count("/a.js"), other.hits) == (1, [])


def test_a_callback_needs_its_recipient_and_its_host(service, client, web):
    url = web.site(flat_site(0)).url()
    with Receiver(host=PRIVATE) as receiver:
        by_name = receiver.url.replace(PRIVATE, "wiki.corp.test")
        [error] = ask(client, url, expect=422, notification=by_name)["errors"]
        assert (error["field"], "`recipients`" in error["detail"]) == (
            "notification.callback",
            True,
        )
        client.call("PUT", "/me/notification", 422, json={"callback": by_name})

        allow(service, client, recipients=[by_name.partition("?")[0]])
        notice = notified(client, ask(client, url, notification=by_name))["notification"]
        assert "address filter" in notice["error"]
        assert not receiver.posts

        assert allow(service, client, hosts=["wiki.corp.test"])["recipients"]
        notice = notified(client, ask(client, url, notification=by_name))["notification"]
        assert (notice["state"], len(receiver.posts)) == ("sent", 1)


def test_a_recipient_that_is_taken_away_gets_nothing_until_it_is_back(service, web):
    growing, client = GrowingSite(web.site(), 1), service.new_client(recipients=["*"])
    with Receiver(host="127.0.1.200") as receiver:
        request = ask(client, growing.site.url(), notification=receiver.url)
        allow(service, client, recipients=[])
        growing.stop()
        shown = once(client, request, lambda shown: shown["notification"]["attempts"])
        assert "may not notify" in shown["notification"]["error"]
        assert not receiver.posts
        allow(service, client, recipients=[receiver.url])
        assert notified(client, request)["notification"]["state"] == "sent"


def test_jobs_pause_at_the_quota_and_go_on_without_loss(service, web):
    growing = GrowingSite(site := web.site(), width=1)
    site.pages["/large"] = page(body=random.Random(0).randbytes(400_000).hex())
    client, slow = service.new_client(quota_bytes=300_000), {"fetcher.server.delay": 0.05}
    waiting = GrowingSite(web.site(), width=1)
    kept_paused = client.create(waiting.site.url(), config=slow)
    job = client.create(site.url(), site.url("/large"), config=slow)

    assert "quota of 300 kB is used up" in client.wait_for(job, "paused")["paused_because"]
    assert client.call("GET", "/me")["storage"]["used_bytes"] > 400_000
    seeds = {"seeds": [site.url("/more")]}
    for path in ("/jobs", f"/jobs/{job}/seeds", f"/jobs/{job}/start"):
        refused = client.call("POST", path, 403, json=None if "start" in path else seeds)
        assert refused["title"] == "Storage quota used up"
    ask(client, site.url(), expect=403)
    client.wait_for(kept_paused, "paused")
    assert client.call("POST", f"/jobs/{kept_paused}/pause")["paused_because"] is None
    another = service.new_client()
    another.wait_for(another.create(web.site(flat_site(0)).url()))

    growing.stop()
    allow(service, client, quota_bytes=None)
    client.wait_for(job)
    assert {url: row["status"] for url, row in client.export(job).items()} == {
        site.url(path): "FETCHED" for path in site.pages
    }
    assert not site.repeats()
    assert client.job(kept_paused)["state"] == "paused"

    client.call("DELETE", f"/jobs/{kept_paused}")
    allow(service, client, quota_bytes=300_000)
    client.call("POST", "/jobs", 403, json=seeds)
    client.call("DELETE", f"/jobs/{job}")
    eventually(lambda: client.post("/jobs", json=seeds).status_code == 201)


def test_found_urls_count_although_they_are_not_in_the_jobs_folder(service, web):
    site = web.site({"/": page(*(f"/{number}" for number in range(6000)))})
    client = service.new_client(quota_bytes=1_000_000)
    job = client.create(site.url(), limits={"pages": 1})

    def used():
        return client.call("GET", "/me")["storage"]["used_bytes"]

    eventually(lambda: used() > 1_000_000)
    client.call("POST", "/jobs", 403, json={"seeds": [site.url()]})
    client.call("DELETE", f"/jobs/{job}")
    eventually(lambda: used() == 0)


def test_a_crawl_request_that_the_quota_cut_short_says_so(service, web):
    client = service.new_client(quota_bytes=1)
    request = ask(client, GrowingSite(web.site(), width=1).site.url(), within_s=4)

    assert "storage quota of 1 B is used up" in settled(client, request)["reason"]


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with ApiHarness(tmp_path_factory.mktemp("harness")) as running:
        yield running


def test_seeds_count_although_nothing_is_crawled(harness):
    client = harness.new_client(quota_bytes=50_000)
    job = client.create("https://site.invalid/")
    seeds = {"seeds": [f"https://site.invalid/{number}/{'x' * 500}" for number in range(100)]}
    client.call("POST", f"/jobs/{job}/seeds", json=seeds)
    client.call("POST", f"/jobs/{job}/seeds", 403, json=seeds)
    client.call("POST", f"/jobs/{job}/rerun", 403)
    client.call("PATCH", f"/jobs/{job}", 403, json={"scope": "any"})


def test_a_revoked_key_keeps_its_quota_and_nothing_else(harness):
    client = harness.new_client(quota_bytes=1, hosts=[PRIVATE], recipients=["*"])
    client.create("https://site.invalid/")
    store = harness.coordinator.store
    allowed = store.get(Allowance, client.id)

    harness.api.call("DELETE", f"/keys/{client.id}")
    assert client.id in harness.coordinator.quotas.exhausted()
    harness.run(store.put(allowed))  # As a change does that began before the revocation.
    assert allowance_of(store, client.id) == Allowance(id=client.id, quota_bytes=1)


def test_the_quota_does_not_undo_a_stop_that_is_being_stored(harness):
    client, coordinator = harness.new_client(), harness.coordinator
    job = coordinator.store.get(Job, client.create("https://site.invalid/"))

    async def both():
        stop = coordinator.set_desired_state(job.id, "stopped")
        await asyncio.gather(stop, QuotaEnforcer(coordinator)._change(job, "over quota"))

    harness.run(both())
    assert client.job(job.id)["state"] == "stopped"


def test_names_are_unique_and_operator_is_reserved(harness):
    first = harness.new_client("Café  Roma")
    for name in ("café roma", " CAFE\u0301 ROMA ", "operator", "Operator "):
        [error] = harness.api.call("POST", "/keys", 409, json={"name": name})["errors"]
        assert error["field"] == "name"
    for name in (" ", "operator\u200b"):
        harness.api.call("POST", "/keys", 422, json={"name": name})
    harness.api.call("DELETE", f"/keys/{first.id}")

    with ThreadPoolExecutor(6) as pool:
        made = pool.map(lambda _: harness.api.post("/keys", json={"name": "Café Roma"}), range(6))
        assert sorted(response.status_code for response in made) == [201, *[409] * 5]
    assert [key["name"] for key in harness.api.items("/keys")].count("Café Roma") == 1


def keys(harness, *words, expect=0):
    env = os.environ | {"FLUXCRAWL_API_KEY": KEY}
    url = [] if "--url" in words else ["--url", harness.url]
    done = fluxcrawl("keys", *words, *url, expect=expect, env=env)
    return done.stderr if expect else done.stdout


def test_earlier_keys_with_one_name_all_work(harness):
    store = harness.coordinator.store
    for key_id, name in {"0a": "twin", "0b": "twin", "0c": "operator"}.items():
        text = api_keys.key_text(store, key_id)
        harness.run(api_keys.issue(store, name, key_id, text))
        me = harness.client(text).call("GET", "/me")
        assert (me["id"], me["name"], me["operator"]) == (key_id, name, False)
    assert "0a" in keys(harness, "revoke", "twin", expect=2)


def test_the_command_line_manages_a_key(harness):
    flags = "--hosts", "wiki.test,10.1.0.0/16", "--recipients", "@Example.com", "--quota", "1.5GB"
    client = harness.client(keys(harness, "create", "Ferry", *flags).strip())
    me = client.call("GET", "/me")
    assert (me["hosts"], me["recipients"]) == (["wiki.test", "10.1.0.0/16"], ["*@example.com"])
    assert me["storage"] == {"used_bytes": 0, "quota_bytes": 1_500_000_000}

    keys(harness, "change", "ferry", "--hosts", "", "--quota", "default")
    shown = f"Ferry ({me['id']}) storage 0 B of 10 GB hosts none recipients *@example.com"
    assert shown in " ".join(keys(harness, "list").split())
    assert "without a scheme" in keys(harness, "change", "Ferry", "--hosts", "a.test:80", expect=2)
    assert "no service answers" in keys(
        harness, "list", "--url", f"127.0.0.1:{free_port()}", expect=1
    )
    keys(harness, "revoke", me["id"])
    client.call("GET", "/me", 401)


@pytest.mark.parametrize(
    ("entry", "host", "address", "expected"),
    [
        ("Wiki.Test.", "wiki.test", "10.0.0.1", True),
        ("wiki.test", "a.wiki.test", "10.0.0.1", False),
        ("*.corp.test", "a.b.corp.test", "10.0.0.1", True),
        ("*.corp.test", "notcorp.test", "10.0.0.1", False),
        ("bücher.test", "xn--bcher-kva.test", "10.0.0.1", True),
        ("10.1.0.0/16", "any.test", "::ffff:10.1.2.3", True),
        ("10.1.0.0/16", "any.test", "10.2.0.1", False),
        ("[fd00::1]", "[fd00::1]", "fd00::1", True),
    ],
)
def test_which_hosts_an_entry_allows(entry, host, address, expected):
    settings = AddressSettings.read({"http.filter.ipaddress.allow": entry})
    assert AddressFilter(settings, lambda _: False).allows(host, address) == expected


@pytest.mark.parametrize(
    ("pattern", "channel", "to", "expected"),
    [
        ("Me@example.com", "email", "me@Example.com", True),
        ("*@example.com", "email", "you@example.com", True),
        ("*@example.com", "email", "you@example.com.other.test", False),
        ("+1 (555) *", "sms", "+15555550123", True),
        ("+15555550", "sms", "+15555550123", False),
        ("https://example.com", "callback", "https://example.com/a?b", True),
        ("https://example.com", "callback", "https://example.com.other.test/", False),
        ("https://example.com", "callback", "https://example.com:8443/", False),
        ("https://example.com/hook", "callback", "https://example.com/hook?a", True),
        ("https://example.com/hook", "callback", "https://example.com/hooks", False),
        ("https://example.com/hook", "callback", "https://example.com/hook/..%2Fadmin", False),
    ],
)
def test_which_recipients_a_pattern_allows(pattern, channel, to, expected):
    assert is_allowed(Notice(channel, to), [pattern_of(pattern)]) == expected


@pytest.mark.parametrize(
    ("field", "entries"),
    [
        ("hosts", ["", "*", "10.1", "10.0.0.0/33", "http://a.test/", "a.test:80", "a.test,b.test"]),
        ("recipients", ["", "example.com", "5550123", "https://*.example.com/", "a*@example.com"]),
    ],
)
def test_each_bad_entry_is_refused_at_its_place(harness, field, entries):
    errors = harness.api.call("POST", "/keys", 422, json={"name": "bad", field: entries})["errors"]
    assert [error["field"] for error in errors] == [f"{field}[{n}]" for n in range(len(entries))]
