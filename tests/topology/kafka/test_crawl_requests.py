"""Crawl requests when the leading coordinator dies."""

import contextlib
import signal

from tests.service.crawl_requests.receivers import Receiver, ask, notified, pages_at
from tests.service.serving import eventually
from tests.topology.kafka.test_service import Nodes
from tests.web import flat_site


def test_another_coordinator_sends_the_notification_and_serves_the_link(web, cluster, secret_key):
    public = "https://crawl.example.com"
    site = web.site(flat_site(5))
    with contextlib.ExitStack() as cleanup, Receiver(None) as receiver:
        nodes = Nodes(cluster, cleanup)
        nodes.config["service.public.url"] = public
        nodes.worker("worker")
        first = nodes.coordinator("first")
        first.wait_for_log("This coordinator leads")
        second = nodes.coordinator("second")
        secret = first.api.call("GET", "/me/callback-secret")["secret"]

        request = ask(second.api, site.url(), notification=receiver.url)
        eventually(lambda: receiver.posts)
        first.signal_group(signal.SIGKILL)
        assert notified(second.api, request)["notification"]["state"] == "sent"

        unanswered, repeated = receiver.posts
        assert repeated.body == unanswered.body
        assert repeated.headers["webhook-id"] == unanswered.headers["webhook-id"]
        assert repeated.is_signed_with(secret)
        link = repeated.json()["data"]["result"]["url"].replace(public, second.url)
        assert pages_at(link).keys() == set(map(site.url, site.pages))
