"""The form and the editor."""

from tests.service.ui.browsing import ONE_BROWSER, button, expect, expect_state, link, sign_in
from tests.web import flat_site, page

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
    pages.fill("1.5")
    button(tab, "Start crawl").click()
    expect(seeds).to_be_focused()
    expect(tab.locator("#pages-error")).to_have_text("Write a whole number, such as 1000.")
    expect(tab.locator("#seeds-error")).to_have_text("Enter a URL, or choose a seed file.")

    link(tab, "Jobs").click()
    link(tab, "New crawl").first.click()
    expect(pages).to_have_value("1.5")
    expect(tab.locator(".error p")).to_have_count(0)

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


def test_the_form_reads_what_people_type_and_offers_markdown(tab, client, web):
    site = web.site({"/a": page(), "/b": page(), "/c": page()})
    sign_in(tab, client.key, "jobs/new")
    tab.get_by_label("Seeds").fill(f"{site.url('/a')},{site.url('/b')},\n{site.url('/c')}")
    typed = {"Pages": "1.000", "Depth": " 2 ", "Pages per host": "2 500", "Seconds": "1'200'000"}
    for label, text in typed.items():
        tab.get_by_label(label, exact=True).fill(text)
    expect(tab.get_by_label("Requisites")).to_be_disabled()
    tab.get_by_label("Markdown").check()
    button(tab, "Start crawl").click()
    expect_state(tab, "Finished")
    link(tab, "Downloads").click()
    expect(button(tab, "Chunks as CSV")).to_be_visible()
    limits = {"pages": 1000, "depth": 2, "pages_per_host": 2500, "seconds": 1_200_000}
    assert client.items("/jobs")[0]["submitted"]["limits"] == limits
    assert sorted(site.paths) == ["/a", "/b", "/c"]


def test_the_operator_may_switch_requisites_on(tab, service, web):
    site = web.site({"/": page(body="<img src=/logo.gif>")})
    sign_in(tab, service.api.key, "jobs/new")
    tab.get_by_label("Seeds").fill(site.url())
    tab.get_by_label("Requisites").check()
    link(tab, "YAML").click()
    button(tab, "Start crawl").click()
    expect_state(tab, "Finished")
    assert site.paths == ["/", "/logo.gif"]


def test_bad_seeds_have_a_total_and_a_list_after_a_reload(tab, client, web):
    rows = [f"bad {number},Title" for number in range(150)]
    tab.failures += [422]

    def start_with(*lines):
        file = {"name": "a.csv", "mimeType": "text/csv", "buffer": "\n".join(lines).encode()}
        tab.get_by_label("Seed file").set_input_files(file)
        expect(tab.locator(".error p")).to_have_count(0)
        button(tab, "Start crawl").click()

    sign_in(tab, client.key, "jobs/new")
    site = web.site({"/a": page()})
    start_with(f"{site.url('/a')},Title,{site.url('/logo')}")
    expect(tab.locator("#seed-file-error")).to_contain_text("line 1: Several columns have URLs")
    start_with("URL,Title", *rows)
    expect(tab.locator("#seed-file-error")).to_contain_text("There are 150 errors.")
    start_with("Page,Title", f"{site.url('/a')},Title", *rows)
    expect_state(tab, "Finished")
    expect(tab.get_by_text("skipped")).to_have_count(3)
    tab.reload()
    expect(tab.get_by_text("150 seeds could not be taken.")).to_be_visible()
    with tab.expect_download() as download:
        button(tab, "Download the list").click()
    lines = download.value.path().read_text("utf-8-sig").splitlines()
    assert (len(lines), lines[-1][:12], site.paths) == (151, "152,bad 149,", ["/a"])


def test_extractors_are_tried_and_a_phone_has_room_for_a_finger(tab, client, web):
    site = web.site({"/list": page(body="<h2>&lt;b>One</h2><h2>Two</h2>")})
    tab.failures += [422]
    tab.set_viewport_size({"width": 375, "height": 700})
    too_small = """() => [...document.querySelectorAll(`main :is(button, .button, nav a, select,
        textarea, input:not([type=checkbox]), .switches label)`
    )].filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 44)
      .map((control) => control.outerHTML)"""
    sign_in(tab, client.key, "jobs/new")
    tab.get_by_label("Seed file").set_input_files({"name": "a", "mimeType": "", "buffer": b""})
    assert tab.evaluate(too_small) == []
    button(tab, "Remove the file").click()

    link(tab, "YAML").click()
    editor, url = tab.get_by_label("Job, as YAML"), tab.get_by_label("Page to try")
    editor.fill("extractors:\n  heads:\n    each: h2[\n    fields:\n      text: h2[\n")
    url.fill(site.url("/list"))
    url.press("Enter")
    expect(tab.get_by_text("The job has errors.")).to_be_visible()
    expect(tab.locator(".verdict button")).to_have_text(["Line 3", "Line 5"])
    assert tab.evaluate(too_small) == []
    editor.fill(editor.input_value().replace("[", ""))
    button(tab, "Try").click()
    expect(tab.locator(".trial td")).to_have_text(["<b>One", "Two"])
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    assert (site.paths, client.items("/jobs")) == (["/list"], [])
