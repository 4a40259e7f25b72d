"""The manual's links lead somewhere, and its commands have the flags that it gives them."""

import re

from tests.command import ROOT
from tests.releases.offers import commands

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def exists(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_has_its_file_and_heading():
    link = re.compile(r"\]\((?!https?:)([^)]+)\)")
    links = [(page, it) for page in PAGES for it in link.findall(page.read_text())]

    assert any("#" in it for _, it in links)
    assert [(page.name, it) for page, it in links if not exists(page, it)] == []


def test_every_flag_belongs_to_its_command():
    call = re.compile(r"(fluxcrawl (?:frontier |topics )?[a-z]+)((?:\\\n|[^\n`#&|])*)")
    used = {
        f"command {command} {flag}"
        for page in PAGES
        for command, words in call.findall(page.read_text())
        for flag in re.findall(r" (--[a-z-]+|-[a-z])\b", words)
    }
    known = {re.sub(r"( -\S+) .*", r"\1", line) for line in commands()}

    assert "command fluxcrawl crawl --out" in used
    assert used - known == set()
