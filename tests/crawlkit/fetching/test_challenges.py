import pytest

from crawlkit.fetching.bans import CAPTCHA, BanDetector, BanSettings
from crawlkit.records import Page

SCRIPT = "<script src=/challenge.js></script>"
MARKED = [
    f'<div id="sec-if-cpt-container" role="main"></div>{SCRIPT}',
    f'<div id="px-captcha"></div>{SCRIPT}',
    '<script id="anubis_challenge" type="application/json">{}</script>',
    '<script data-cfasync="false" src="https://ct.captcha-delivery.com/c.js"></script>',
    '<iframe id="main-iframe" src="/_Incapsula_Resource?CWUDNSAI=1"></iframe>',
    f"<title>Client Challenge</title>{SCRIPT}",
]


def doubt(body, status=200, headers=()):
    page = Page("https://site.test/", body.encode(), {}, status, list(headers))
    return BanDetector(BanSettings()).observe("site.test", page, 0.1, 1.0).doubt


@pytest.mark.parametrize(
    ("status", "name", "value"),
    [
        (202, "x-amzn-waf-action", "challenge"),
        (405, "X-Amzn-Waf-Action", "captcha"),
        (429, "x-vercel-mitigated", "challenge"),
        (202, "SG-Captcha", "challenge"),
    ],
)
def test_a_declared_challenge_is_a_ban(status, name, value):
    assert doubt(SCRIPT, status, [(name, value)]) == CAPTCHA
    assert doubt(SCRIPT, status) is None


@pytest.mark.parametrize("body", MARKED)
def test_a_vendors_challenge_is_a_ban_and_a_page_with_its_mark_is_not(body):
    assert doubt(body) == doubt(body, 403) == CAPTCHA
    assert doubt(body + "<p>An article about firewalls. " * 50) is None
    assert doubt(body + "<a href=/next>Next</a>") is None
    assert doubt(body.replace("<", "&lt;") + SCRIPT) is None


def test_a_vendors_script_on_an_empty_app_is_no_challenge():
    assert (
        doubt('<div id=app></div><script src="/_Incapsula_Resource?SWJIYLWA=1"></script>') is None
    )
