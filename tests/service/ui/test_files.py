"""The files themselves, and the API's reference page."""

import os
import shutil
import subprocess

import httpx
import pytest

from tests.conftest import unavailable
from tests.service.ui.browsing import ONE_BROWSER, expect

pytestmark = ONE_BROWSER


@pytest.fixture
def anyone(service):
    with httpx.Client(base_url=service.url, trust_env=False) as client:
        yield client


@pytest.mark.parametrize("path", ["/", "/docs", "/static/app.js", "/static/base.css"])
def test_files_need_no_key_and_are_checked_for_changes(anyone, path):
    headers = anyone.get(path).raise_for_status().headers
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"
    assert anyone.get(path, headers={"If-None-Match": headers["etag"]}).status_code == 304
    assert anyone.get(path, headers={"If-None-Match": '"older"'}).status_code == 200


def test_only_the_static_files_are_served(anyone):
    assert anyone.get("/static/%2e%2e/__init__.py").status_code == 404


def test_only_web_urls_become_links(tab):
    tab.goto("/")
    urls = ["https://a.test/", "HTTP://a.test/", "javascript:1//http://a.test/", "file:///a"]
    script = """async (urls) => {
        const {crawledLink} = await import("/static/parts/values.js");
        return urls.map((it) => crawledLink(it).tagName);
    }"""
    assert tab.evaluate(script, urls) == ["A", "A", "SPAN", "SPAN"]


def test_the_reference_has_every_route_and_its_calls_work(tab, anyone, client):
    if not shutil.which("curl"):
        unavailable("needs curl")
    paths = anyone.get("/openapi.json").json()["paths"]
    tab.goto("/docs#check_job")
    expect(tab.locator("#check_job")).to_be_in_viewport()
    shown = tab.locator(".operation .route").all_text_contents()
    assert sorted(shown) == sorted(
        f"{method.upper()}{path}" for path in paths for method in paths[path]
    )
    expect(tab.locator("#create_job")).to_contain_text("pages_per_host")

    # Checking a job requests nothing from the example's site.
    for route, expected in {"check_job": '{"warnings":[', "show_caller": client.id}.items():
        command = tab.locator(f"#{route} pre").first.inner_text()
        environment = {"PATH": os.environ["PATH"], "FLUXCRAWL_API_KEY": client.key}
        answer = subprocess.check_output(["sh", "-c", command], env=environment, text=True)
        assert expected in answer
