"""A draft is never lost or left behind unnoticed, and starts one job."""

import csv
import re

import pytest

from flux import catalogue
from tests.service.ui.browsing import ONE_BROWSER, button, expect, expect_state, link, sign_in
from tests.web import page

pytestmark = ONE_BROWSER
FILE = {"name": "more.txt", "mimeType": "text/plain", "buffer": b"# Nothing yet."}
STORAGE = "JSON.stringify([{ ...sessionStorage }, { ...localStorage }])"


@pytest.fixture
def seed(web):
    return web.site({"/": page()}).url()


def with_password(seed):
    config = "http.basicauth.password: hunter22\n  http.credentials.allow.insecure: true"
    return f"name: mine\nseeds: {seed}\nconfig:\n  http.basicauth.user: ann\n  {config}\n"


def test_the_form_asks_before_it_leaves_the_yamls_edits_out(tab, client, seed):
    sign_in(tab, client.key, "jobs/new")
    tab.get_by_label("Seeds").fill(seed)
    link(tab, "YAML").click()
    tab.get_by_label("Job, as YAML").fill(f"name: edited\nseeds: {seed}")
    link(tab, "Form").click()
    expect(tab.get_by_text("The YAML has edits")).to_be_visible()
    tab.reload()
    button(tab, "Start crawl").click()
    button(tab.get_by_role("dialog"), "Cancel").click()
    expect(tab.locator("form.working")).to_have_count(0)
    assert client.items("/jobs") == []
    button(tab, "Start crawl").click()
    button(tab, "Start without").click()
    expect_state(tab, "Finished")
    assert client.items("/jobs")[0]["submitted"] == {}


def test_a_draft_survives_without_its_secrets_until_it_is_cancelled(tab, client, seed):
    editor = tab.get_by_label("Job, as YAML")
    sign_in(tab, client.key, "jobs/new")
    tab.get_by_label("Depth").fill("3")
    tab.get_by_label("Markdown").check()
    tab.get_by_label("Seed file").set_input_files(FILE)
    link(tab, "YAML").click()
    editor.fill(with_password(seed))
    link(tab, "API").click()
    expect(tab.locator("#create_job")).to_be_visible()
    assert "hunter22" not in tab.evaluate(STORAGE)

    tab.goto("/#/jobs/new?as=yaml")
    tab.reload()
    expect(editor).to_have_value(with_password(seed).replace("hunter22", "********"))
    expect(tab.locator(".line.wrong")).to_contain_text("This secret was not kept")
    expect(tab.get_by_text("more.txt was not kept")).to_be_visible()
    link(tab, "Form").click()
    expect(tab.get_by_label("Depth")).to_have_value("3")
    expect(tab.get_by_label("Markdown")).to_be_checked()

    tab.get_by_label("Seed file").set_input_files(FILE)
    link(tab, "Cancel").click()
    link(tab, "New crawl").first.click()
    for label in "Depth", "Seed file":
        expect(tab.get_by_label(label)).to_have_value("")
    tab.reload()
    expect(tab.get_by_label("Markdown")).not_to_be_checked()


@pytest.mark.parametrize("is_revoked", [False, True])
def test_the_next_client_gets_an_empty_form(tab, service, client, seed, is_revoked):
    editor = tab.get_by_label("Job, as YAML")
    tab.failures += [401, 422]
    sign_in(tab, client.key, "jobs/new?as=yaml")
    editor.fill("name: mine")
    tab.reload()
    editor.fill(with_password(seed))
    if is_revoked:
        service.api.call("DELETE", f"/keys/{client.id}")
        link(tab, "Jobs").dispatch_event("click")
    else:
        button(tab, "Sign out").click()
    expect(tab.get_by_label("API key")).to_be_visible()
    sign_in(tab, service.new_client().key, "jobs/new?as=yaml")
    expect(editor).to_be_visible()
    assert "mine" not in editor.input_value() + tab.evaluate(STORAGE)


def test_back_after_signing_out_shows_nothing_of_the_client(tab, client, seed):
    tab.failures += [422]
    sign_in(tab, client.key, "jobs/new?as=yaml")
    tab.get_by_label("Job, as YAML").fill(with_password(seed))
    link(tab, "API").click()
    link(tab.get_by_role("banner"), "Jobs").click()
    button(tab, "Sign out").click()
    expect(tab.get_by_label("API key")).to_be_visible()
    tab.evaluate("history.go(-2)")
    expect(tab).to_have_url(re.compile("as=yaml"))
    expect(tab.get_by_label("API key")).to_be_visible()
    assert "mine" not in tab.content() + tab.evaluate(STORAGE)


def test_a_refused_job_offers_all_its_bad_seeds(tab, client, seed):
    bad = [f"bad{number}" for number in range(150)]
    tab.failures += [422]
    sign_in(tab, client.key, "jobs/new")
    tab.get_by_label("Seeds").fill("\n".join([seed, *bad]))
    button(tab, "Start crawl").click()
    for errors in "#seeds-error", "#verdict":
        expect(tab.locator(errors)).to_contain_text("There are 150 errors.")
        with tab.expect_download() as saved:
            button(tab, "Download the list").click()
        rows = csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines())
        assert [row["seed"] for row in rows] == bad
        link(tab, "YAML").click()


def test_a_start_whose_answer_was_lost_makes_one_job(tab, client, seed):
    def start_and_lose_the_answer():
        tab.get_by_label("Seeds").fill(seed)
        tab.route("**/api/v1/jobs", lambda route: (route.fetch(), route.abort()), times=1)
        button(tab, "Start crawl").click()
        expect(tab.locator("form .callout")).to_contain_text("does not answer")

    tab.failures += ["ERR_FAILED", 422]
    sign_in(tab, client.key, "jobs/new")
    start_and_lose_the_answer()
    tab.reload()
    button(tab, "Start crawl").click()
    expect_state(tab, "Finished")
    assert len(client.items("/jobs")) == 1

    tab.goto("/#/jobs/new")
    start_and_lose_the_answer()
    tab.get_by_label("Name").fill("third")
    button(tab, "Start crawl").click()
    button(tab, "Start another").click()
    expect(tab.get_by_role("heading", name="third")).to_be_visible()
    assert len(client.items("/jobs")) == 3


def test_secrets_are_taken_out_however_they_are_written(tab):
    declared = {
        each.key.replace("*", "fields") for each in catalogue.stock_declarations() if each.secret
    }
    secret = [
        *(f"config:\n  {key}: hunter22" for key in declared),
        "config:\n  http.custom.headers:\n  - X-A=hunter22\n\n  - X-B=hunter22",
        "config:\n  http.basicauth.password: |\n    hunter22",
        "config: {fetcher.server.delay: 2, HTTP.basicauth.pasword: hunter22}",
        '{"config": {\n "http.custom.cookies": [\n  "a=hunter22"\n ]\n}}',
        "# config:\n#   http.custom.headers:\n#     - X-A=hunter22",
        "extractors:\n  http.basicauth.password: hunter22",
        "config:\n  render.actions:\n    - {fill: '#pw', text: hunter22}",
        "https://ann:hunter22@a.test/\nhttps://a.test/?page=2&access_token=hunter22",
    ]
    plain = (
        "name: 'Keys: a tour'\nseeds: [http://a.test:81/@ann?author=ann, http://a.test/token:1]\n"
        "extractors:\n  a: {fields: {token: 'a[data-key=b]', author: .by}}\n"
        "config:\n  http.use.cookies: false\n  http.credentials.hosts: [a.test]\n"
    )
    tab.goto("/")
    script = """async (texts) =>
        texts.map((await import("/static/parts/secrets.js")).withoutSecrets)"""
    *masked, kept = tab.evaluate(script, [f"{text}\nscope: any" for text in secret] + [plain])
    assert [text for text in masked if "hunter22" in text or "\nscope: any" not in text] == []
    assert kept == plain
