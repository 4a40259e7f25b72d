import pytest

from fluxcrawl.service.crawl_requests import plan
from fluxcrawl.service.crawl_requests.entries import (
    CrawlRequest,
    Notice,
    RequestResult,
    ResultContents,
)
from fluxcrawl.service.crawl_requests.plan import CrawlStatus, RequestStep, SettledRequestPolicy
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.jobs.job_state import IdleReport
from topology.settings import SettingsError

REQUEST = CrawlRequest(
    id="r",
    owner="o",
    created=0,
    url="https://example.com/",
    deadline=1000,
    freshness=1,
    partially=True,
    format="jsonl",
    notice=Notice("email", "reader@example.org"),
)
WHOLE_ONLY = REQUEST.replace(partially=False)


def resting(since, *, complete=False, due_at=None, stopped=False):
    return CrawlStatus(
        stopped, IdleReport(id="r", revision=1, since=since, complete=complete, due_at=due_at)
    )


@pytest.mark.parametrize(
    ("request_", "crawl", "now", "step"),
    [
        (REQUEST, CrawlStatus(), 984, RequestStep.WAIT),
        (REQUEST, CrawlStatus(), 985, RequestStep.STOP),
        (REQUEST, CrawlStatus(stored_bytes=100 << 20), 885, RequestStep.STOP),
        (REQUEST.replace(created=990), CrawlStatus(), 994, RequestStep.WAIT),
        (REQUEST, CrawlStatus(stopped=True), 986, RequestStep.WAIT),
        (REQUEST, CrawlStatus(stopped=True), 989, RequestStep.DELIVER),
        (REQUEST, resting(986, stopped=True), 986, RequestStep.DELIVER),
        (REQUEST, resting(10, stopped=True), 500, RequestStep.WAIT),
        (REQUEST, resting(10, complete=True), 10, RequestStep.DELIVER),
        (REQUEST, CrawlStatus(failure="The disk is full."), 10, RequestStep.DELIVER),
        (REQUEST, resting(10, due_at=700), 699, RequestStep.WAIT),
        (REQUEST, resting(10, due_at=700), 700, RequestStep.RESUME),
        (REQUEST, resting(10, due_at=700)._replace(is_empty=True), 10, RequestStep.DELIVER),
        (REQUEST, resting(10, due_at=7000), 10, RequestStep.DELIVER),
        (WHOLE_ONLY, resting(10, due_at=7000), 10, RequestStep.WAIT),
        (WHOLE_ONLY, CrawlStatus(), 999, RequestStep.WAIT),
        (WHOLE_ONLY, CrawlStatus(), 1000, RequestStep.EXPIRE),
        # After an outage of the service.
        (REQUEST, resting(5000, stopped=True), 5000, RequestStep.DELIVER),
        (WHOLE_ONLY, resting(999, complete=True), 5000, RequestStep.DELIVER),
        (WHOLE_ONLY, resting(1001, complete=True), 5000, RequestStep.EXPIRE),
        (WHOLE_ONLY, CrawlStatus(failure="The disk is full."), 5000, RequestStep.EXPIRE),
    ],
)
def test_the_next_step(request_, crawl, now, step):
    assert plan.next_step(request_, crawl, now) is step


def test_a_broken_job_gives_a_part_only_if_that_is_wanted():
    crawl, contents = CrawlStatus(failure="The disk is full."), ResultContents(pages=3)
    assert plan.has_result(REQUEST, crawl, contents)
    assert not plan.has_result(WHOLE_ONLY, crawl, contents)
    assert plan.failed(WHOLE_ONLY, crawl, contents, 5).reason == "The disk is full."


def test_an_upload_leaves_time_for_the_notification():
    assert 985 + plan.upload_s(REQUEST, 0, 985) < 997
    assert plan.upload_s(REQUEST, 0, 10) < plan.upload_s(REQUEST, 50 << 20, 10) < 990


def test_retries_back_off_and_end_and_put_off_the_removal():
    policy = SettledRequestPolicy(RequestSettings(retry_delays=(5, 500), keep_days=100 / 86_400))
    result = RequestResult("https://example.com/file", 100, ResultContents(pages=1))
    request = plan.delivered(REQUEST, resting(0, complete=True), result, 0)
    for due in (0, 5, 505):
        assert not policy.needs_work(request, due - 1)
        assert policy.needs_work(request, due)
        request = policy.attempted(request, due, "No answer.")
    assert (request.notice.state, request.notice.attempts) == ("failed", 3)
    assert policy.needs_work(request, 505)


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"service.public.url": "crawl.example.com"}, "service.public.url"),
        ({"service.mail.host": "mail.example.com"}, "service.mail.from"),
        ({"service.mail.host": "m.org:587", "service.mail.from": "a@m.org"}, "service.mail.host"),
        ({"service.mail.password": "hidden"}, "service.mail.user"),
        (
            {"service.sms.url": "https://a:hidden@m.org/", "service.sms.from": "x"},
            "service.sms.url",
        ),
        ({"service.sms.url": "https://m.org/"}, "service.sms.from"),
        ({"s3.bucket": "s3://x", "s3.access.key": "a", "s3.secret.key": "hidden"}, "s3.bucket"),
    ],
)
def test_a_bad_setting_is_refused_by_its_key(config, key):
    with pytest.raises(SettingsError) as caught:
        RequestSettings.read(config)
    assert {problem.key for problem in caught.value.problems} == {key}
    assert "hidden" not in str(caught.value)
