import subprocess
import sys

import pytest

from crawlkit.extras import install_command
from crawlkit.parsing import parse_cost
from crawlkit.protocols.browser import renderer
from crawlkit.protocols.browser.renderer import differs_widely
from crawlkit.protocols.browser.resources import LASTS_S, ResourceCache
from crawlkit.protocols.browser.settings import RenderSettings
from crawlkit.records import Page
from tests.command import ROOT, fluxcrawl, settings
from tests.crawlkit.protocols.browser.conftest import app
from tests.web import Reply, page
from topology.settings import SettingsError


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"render.mode": "none"}, []),
        ({"render.mode": "shell"}, ["/shell"]),
        ({"render.mode": "pattern", "render.patterns": ["/full$", "data|gone"]}, ["/full"]),
    ],
    ids=["none", "shell", "pattern"],
)
async def test_the_mode_picks_the_pages(crawler, web, config, expected):
    data = Reply("<script></script>", content_type="text/plain")
    gone = Reply("<script></script>", 404)
    pages = {"/shell": app(""), "/full": app("", "word " * 99), "/short": page()}
    site, fetcher = web.site(pages | {"/data": data, "/gone": gone}), crawler(config)
    flags = {path: (await fetcher.get(site.url(path))).metadata for path in site.pages}
    assert [path for path, found in flags.items() if found] == expected
    assert all("render.done" in flags[path] for path in expected)


async def test_what_may_be_slow_to_parse_is_rendered_but_not_parsed(crawler, web, monkeypatch):
    parsed, parse = [], renderer.parse_html
    monkeypatch.setattr(renderer, "parse_html", lambda *it: parsed.append(it[1]) or parse(*it))
    monkeypatch.setattr(parse_cost, "LARGE_BYTES", 2000)
    growing = app("document.body.innerText = 'other '.repeat(999)", "word " * 99)
    site, fetcher = web.site({"/large": app("", "word " * 999), "/growing": growing}), crawler({})

    for path in site.pages:
        assert (await fetcher.get(site.url(path))).metadata == {"render.done": ["true"]}
    assert parsed == [growing.body.encode()]


def test_nothing_is_loaded_while_it_is_off():
    probe = "import sys, bolts.fetcher; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True, cwd=ROOT).split()
    ours = {
        name for name in loaded if name.startswith(("playwright", "crawlkit.protocols.browser."))
    }
    assert ours == {"crawlkit.protocols.browser.settings"}


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ({"render.mode": "all", "render.browser.path": "./absent"}, "apt-get install chromium"),
        ({"render.mode": "pattern", "render.patterns": ["("]}, "not a regular expression"),
    ],
)
def test_a_bad_setting_is_refused_before_any_request(web, out, config, advice):
    site = web.site()
    done = fluxcrawl("crawl", site.url(), "--out", out, *settings(config), expect=2)
    assert advice in done.stderr
    assert site.hits == []


@pytest.mark.parametrize(
    ("action", "advice"),
    [
        ({"clik": "a"}, "'clik' is not one of"),
        ({"click": "a[", "pattern": "x"}, "not a CSS selector"),
        ({"click": None}, "in quotes"),
        ({"click": "a", "scroll": True}, "give one of"),
        ({"scroll": True, "times": 0}, "above 0"),
        ({"wait": "a", "times": 3}, "its bound is `secs`"),
        ({"scroll": True, "pattern": "("}, "not a regular expression"),
    ],
)
def test_a_bad_action_is_refused(action, advice):
    with pytest.raises(SettingsError, match=f"render.actions, item 1: .*{advice}"):
        RenderSettings.read({"render.mode": "all", "render.actions": [action]})


def test_actions_without_rendering_are_refused():
    (problem,) = RenderSettings.read({"render.actions": [{"scroll": True}]}).check()
    assert "Set render.mode" in problem.message
    assert not problem.warning


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "playwright", None)
    assert install_command("render") in next(RenderSettings(mode="all").check()).message


def test_the_cache_is_bounded_and_expires():
    cache, response = ResourceCache(25_000), Page("", b"x" * 10_000)
    for name in "abc":
        cache.put((name, ""), response, 0)
    assert [name for name in "abc" if cache.get((name, ""), 1)] == ["b", "c"]
    assert cache.get(("c", ""), LASTS_S) is None


def test_text_without_spaces_is_compared_by_character():
    text = "".join(map(chr, range(0x4E00, 0x4F00)))
    assert not differs_widely(text, text + "新闻")
    assert differs_widely(text, text[::-1])
