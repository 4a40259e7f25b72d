"""What Chromium shows of each page, with no network and none of the page's scripts."""

import json
from pathlib import Path

from benchmarks.fidelity.pages import CONTENT_TYPE, URL, pages
from benchmarks.modern import DIRECTIVES
from benchmarks.prerequisites import cached, system_program

HEADERS = {
    "Content-Type": CONTENT_TYPE,
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
}
# The second text is of the page without its style sheets, and with every `details` open.
TEXTS = """() => {
    const styled = document.body?.innerText ?? "";
    document.querySelectorAll("style").forEach(sheet => sheet.remove());
    document.querySelectorAll("details").forEach(details => {
        details.removeAttribute("name");
        details.open = true;
    });
    return {styled, unstyled: document.body?.innerText ?? ""};
}"""


def shown_texts(wcxb: Path) -> dict[str, dict[str, str]]:
    """By page name. The first call takes some minutes, and its result is kept."""
    folder = cached("shown-by-chromium-1", lambda folder: _write_texts(wcxb, folder))
    return {file.stem: json.loads(file.read_text()) for file in folder.glob("*.json")}


def _write_texts(wcxb: Path, folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        program = system_program("chromium", package="chromium")
        tab = playwright.chromium.launch(executable_path=program).new_page()
        body = b""
        tab.route(URL, lambda route: route.fulfill(headers=HEADERS, body=body))
        for name, html in pages(wcxb):
            body = DIRECTIVES.sub(b"", html)  # A refresh would leave the page.
            tab.goto(URL, wait_until="domcontentloaded", timeout=120_000)
            (folder / f"{name}.json").write_text(json.dumps(tab.evaluate(TEXTS)))
