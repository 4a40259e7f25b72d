import calendar

import pytest

from crawlkit.fetching.host_backoff import Backoff, BackoffSettings, retry_after_s

NOON = calendar.timegm((2030, 11, 6, 12, 0, 0))


def backoff(config=None, **options):
    config = {f"urlfrontier.{key}": value for key, value in (config or {}).items()}
    return Backoff(BackoffSettings.read({"urlfrontier.backoff.jitter": 0} | config), **options)


def answer(code=429, retry_after=None):
    signals = {"fetch.statuscode": [str(code)]} if code else {}
    return signals if retry_after is None else signals | {"protocol.retry-after": [retry_after]}


@pytest.mark.parametrize(
    ("config", "signals", "until"),
    [
        ({}, answer(429, "120"), 120),
        ({}, answer(503, " 120 "), 120),
        ({"max.retry.after": 3600}, answer(429, "86400"), 3600),
        ({"max.retry.after": -1}, answer(429, "86400"), 86400),
        ({}, answer(429), 60),
        *(
            ({}, answer(429, header), 60)
            for header in ("not-a-date", "0", "1.5", "+5", "-5", "9" * 30)
        ),
        ({}, answer(429, "Wed, 31 Dec 1969 07:28:00 GMT"), 60),
        ({"max.retry.after": 0}, answer(429, "120"), 60),
        *(({}, answer(code, "120"), None) for code in (200, 301, 403, None)),
        ({"backoff.base.secs": 0}, answer(429), None),
        ({"backoff.base.secs": 0}, answer(429, "120"), 120),
        ({}, answer(200, "3600") | {"fetch.exception": ["timeout"]}, None),
        ({}, answer(429, "3600") | {"fetch.exception": ["timeout"]}, None),
        ({"backoff.on.exceptions": True}, answer(200, "3600") | {"fetch.exception": ["x"]}, 60),
        ({"max.retry.after": -1}, answer(429, "9223372036854775"), 9223372036854775),
    ],
)
def test_first_pause(config, signals, until):
    assert backoff(config).pause_until("host", signals, 0) == until


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param(
            [(0, None, 60), (10, None, 60), (20, None, 60), (61, None, 181)],
            id="grows only after it has ended",
        ),
        pytest.param([(0, None, 60), (61, None, 181), (1982, None, 2042)], id="decays to the base"),
        pytest.param([(0, "3600", 3600), (10, "60", 3600)], id="is never shortened"),
        pytest.param(
            [(0, None, 60), (0, "3600", 3600), (61, None, 3600)], id="yields to a longer request"
        ),
    ],
)
def test_a_pause(steps):
    host = backoff()
    for now, retry_after, until in steps:
        assert host.pause_until("host", answer(429, retry_after), now) == until


@pytest.mark.parametrize(
    ("config", "durations"),
    [
        ({}, [60, 120, 240, 480, 960, 1920, 3840, 7680, 15360, 30720, 61440, 86400, 86400]),
        ({"backoff.max.secs": 200}, [60, 120, 200, 200]),
        ({"backoff.max.secs": 30}, [60, 60, 60]),
        ({"backoff.max.secs": -1}, [60, 60, 60]),
        ({"backoff.factor": 0.5}, [60, 60, 60]),
    ],
)
def test_repeated_pressure_grows_up_to_the_ceiling(config, durations):
    host, now = backoff(config), 0
    for duration in durations:
        assert host.pause_until("host", answer(), now) == now + duration
        now += duration + 1


def test_configured_codes_replace_the_default_ones():
    hosts = backoff({"backoff.status.codes": 403})
    assert hosts.pause_until("a", answer(403, "120"), 0) == 120
    assert hosts.pause_until("a", answer(403), 121) == 181
    assert hosts.pause_until("b", answer(429), 121) is None


def test_jitter_only_lengthens():
    hosts = backoff({"backoff.jitter": 0.1})
    ends = {hosts.pause_until(host, answer(429, "1000"), 0) for host in range(100)}
    assert len(ends) > 1
    assert 1000 <= min(ends) <= max(ends) <= 1100


def test_a_pause_saturates_whatever_the_time_and_jitter():
    host = backoff({"max.retry.after": -1, "backoff.jitter": 0.1})
    assert host.pause_until("host", answer(429, "9223372036854775"), NOON) == 9223372036854775


@pytest.mark.parametrize(
    "date",
    [
        "Wed, 06 Nov 2030 12:02:00 GMT",
        "Wednesday, 06-Nov-30 12:02:00 GMT",
        "Wed Nov  6 12:02:00 2030",
    ],
)
def test_every_http_date_form_is_read(date):
    assert retry_after_s(date, NOON) == 120
    assert retry_after_s(date, NOON + 120) is None
