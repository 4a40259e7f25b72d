"""The form and the editor."""

from tests.service.ui.browsing import ONE_BROWSER, button, expect, expect_state, link, sign_in
from tests.web import flat_site

pytestmark = ONE_BROWSER


def test_the_editor_keeps_the_form_and_marks_errors_at_their_lines(tab, client, web):
    site, name = web.site(flat_site(5)), 'yes: "a" #1'
    tab.failures += [422]
    sign_in(tab, client.key, "jobs/new")
    tab.get_by_label("Seeds").fill(site.url())
    tab.get_by_label("Name").fill(name)
    tab.get_by_label("Depth").fill("0")
    link(tab, "YAML").click()
    expect(tab.get_by_text("This job is ready to start.")).to_be_visible()

    editor, wrong = tab.get_by_label("Job, as YAML"), tab.locator(".line.wrong")
    suggested = editor.input_value().replace("\n# ", "\n")
    client.call("POST", "/jobs/check", content=suggested, headers={"Content-Type": "text/yaml"})
    editor.press("Control+End")
    tab.keyboard.type("config:\nfetcher.server.dlay: 0.1")  # Enter indents.
    lines = editor.input_value().split("\n")
    assert lines[-1] == "  fetcher.server.dlay: 0.1"
    expect(wrong.locator(".note")).to_contain_text("fetcher.server.delay")
    expect(wrong).to_have_attribute("data-line", str(len(lines)))
    expect(button(tab, f"Line {len(lines)}")).to_be_visible()
    expect(editor).to_be_focused()

    link(tab, "Form").click()
    tab.get_by_label("Depth").fill("1")
    link(tab, "YAML").click()
    button(tab.get_by_role("dialog"), "Cancel").click()
    expect(editor).to_have_value("\n".join(lines))

    editor.fill("\n".join(lines).replace("dlay", "delay"))
    expect(wrong).to_have_count(0)
    editor.press("Control+Enter")
    expect_state(tab, "Finished")
    [job] = client.items("/jobs")
    assert (job["name"], site.paths) == (name, ["/"])
    assert job["submitted"]["config"] == {"fetcher.server.delay": 0.1}


def test_the_form_shows_errors_at_their_fields_and_takes_a_file(tab, client, web):
    site = web.site(flat_site(5))
    seeds, pages = tab.get_by_label("Seeds"), tab.get_by_label("Pages", exact=True)
    tab.failures += [422]
    sign_in(tab, client.key, "jobs/new")
    pages.fill("many")
    button(tab, "Start crawl").click()
    expect(pages).to_be_focused()
    expect(tab.locator("#pages-error")).to_contain_text("integer")

    pages.fill("1,000")
    seeds.fill(f"{site.url()}\n\nnot a url")
    button(tab, "Start crawl").click()
    expect(tab.locator("#seeds-error")).to_contain_text("Line 3:")
    expect(tab.locator("#pages-error")).to_be_empty()

    seeds.fill("")
    content = f"{site.url('/p1')}\r\nnot a url\r\n".encode("utf-16")
    file = {"name": "seeds.txt", "mimeType": "text/plain", "buffer": content}
    tab.get_by_label("Seed file").set_input_files(file)
    button(tab, "Start crawl").click()
    expect_state(tab, "Finished")
    expect(tab.get_by_text("Line 2 of the seed file is skipped")).to_be_visible()
    assert site.paths[0] == "/p1"
    assert client.items("/jobs")[0]["submitted"]["limits"] == {"pages": 1000}


def test_the_keyboard_alone_starts_a_crawl(tab, client, web):
    site, keyboard = web.site(flat_site(5)), tab.keyboard

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(20):
            keyboard.press("Tab")
            if target.evaluate("(it) => it === document.activeElement"):
                return expect(target).to_have_css("outline-style", "solid")
        raise AssertionError(f"Tab never reaches {target}")

    tab.goto("/")
    expect(tab.get_by_label("API key")).to_be_focused()
    keyboard.type(f"{client.key}\n")
    tab_to(link(tab, "New crawl"))
    keyboard.press("Enter")
    expect(tab.get_by_label("Seeds")).to_be_focused()
    keyboard.type(site.url())
    tab_to(tab.get_by_label("Depth"))
    keyboard.type("0\n")
    expect_state(tab, "Finished")
    assert site.paths == ["/"]
