import pytest

from fluxcrawl.service.crawl_requests import plan
from fluxcrawl.service.crawl_requests.entries import Contents, CrawlRequest, Notice, Result
from fluxcrawl.service.crawl_requests.plan import Aftermath, Crawl, Step
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.jobs.job import Rest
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
    return Crawl(stopped, Rest(id="r", revision=1, since=since, complete=complete, due_at=due_at))


@pytest.mark.parametrize(
    ("request_", "crawl", "now", "step"),
    [
        (REQUEST, Crawl(), 984, Step.WAIT),
        (REQUEST, Crawl(), 985, Step.STOP),
        (REQUEST, Crawl(stored_bytes=100 << 20), 885, Step.STOP),
        (REQUEST.replace(created=990), Crawl(), 994, Step.WAIT),
        (REQUEST, Crawl(stopped=True), 986, Step.WAIT),
        (REQUEST, Crawl(stopped=True), 989, Step.DELIVER),
        (REQUEST, resting(986, stopped=True), 986, Step.DELIVER),
        (REQUEST, resting(10, stopped=True), 500, Step.WAIT),
        (REQUEST, resting(10, complete=True), 10, Step.DELIVER),
        (REQUEST, Crawl(mishap="The disk is full."), 10, Step.DELIVER),
        (REQUEST, resting(10, due_at=700), 699, Step.WAIT),
        (REQUEST, resting(10, due_at=700), 700, Step.RESUME),
        (REQUEST, resting(10, due_at=700)._replace(is_empty=True), 10, Step.DELIVER),
        (REQUEST, resting(10, due_at=7000), 10, Step.DELIVER),
        (WHOLE_ONLY, resting(10, due_at=7000), 10, Step.WAIT),
        (WHOLE_ONLY, Crawl(), 999, Step.WAIT),
        (WHOLE_ONLY, Crawl(), 1000, Step.EXPIRE),
        # After an outage of the service.
        (REQUEST, resting(5000, stopped=True), 5000, Step.DELIVER),
        (WHOLE_ONLY, resting(999, complete=True), 5000, Step.DELIVER),
        (WHOLE_ONLY, resting(1001, complete=True), 5000, Step.EXPIRE),
        (WHOLE_ONLY, Crawl(mishap="The disk is full."), 5000, Step.EXPIRE),
    ],
)
def test_the_next_step(request_, crawl, now, step):
    assert plan.next_step(request_, crawl, now) is step


def test_a_broken_job_gives_a_part_only_if_that_is_wanted():
    crawl, contents = Crawl(mishap="The disk is full."), Contents(pages=3)
    assert plan.has_result(REQUEST, crawl, contents)
    assert not plan.has_result(WHOLE_ONLY, crawl, contents)
    assert plan.failed(WHOLE_ONLY, crawl, contents, 5).reason == "The disk is full."


def test_an_upload_leaves_time_for_the_notification():
    assert 985 + plan.upload_s(REQUEST, 0, 985) < 997
    assert plan.upload_s(REQUEST, 0, 10) < plan.upload_s(REQUEST, 50 << 20, 10) < 990


def test_retries_back_off_and_end_and_put_off_the_removal():
    aftermath = Aftermath(RequestSettings(retry_delays=(5, 500), keep_days=100 / 86_400))
    result = Result("https://example.com/file", 100, Contents(pages=1))
    request = plan.delivered(REQUEST, resting(0, complete=True), result, 0)
    for due in (0, 5, 505):
        assert not aftermath.needs_work(request, due - 1)
        assert aftermath.needs_work(request, due)
        request = aftermath.attempted(request, due, "No answer.")
    assert (request.notice.state, request.notice.attempts) == ("failed", 3)
    assert aftermath.needs_work(request, 505)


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
