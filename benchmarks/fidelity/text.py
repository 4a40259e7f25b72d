"""Compares the words of our `text` with those that Chromium shows."""

from pathlib import Path

from benchmarks.fidelity.chromium import shown_texts
from benchmarks.fidelity.pages import CONTENT_TYPE, URL, pages, words
from crawlkit.parsing.html import parse_html


def report(wcxb: Path, worst: int) -> None:
    shown = shown_texts(wcxb)
    missing, extra = {}, {}
    for name, html in pages(wcxb):
        ours = words(parse_html(URL, html, CONTENT_TYPE, "fluxcrawl").text)
        styled, unstyled = words(shown[name]["styled"]), words(shown[name]["unstyled"])
        missing[name] = (styled - ours, styled.total())
        if 2 * unstyled.total() >= ours.total():
            extra[name] = (ours - (styled | unstyled), ours.total())
    print(f"Pages that Chromium leaves mostly blank without scripts: {len(missing) - len(extra)}")
    for title, differences in (
        ("Words that Chromium shows, and we have", missing),
        ("On the other pages, words that we have, and Chromium shows", extra),
    ):
        shares = {
            name: wrong.total() / max(total, 1) for name, (wrong, total) in differences.items()
        }
        wrong_words = sum(wrong.total() for wrong, _ in differences.values())
        all_words = sum(total for _, total in differences.values())
        close = sum(share <= 0.01 for share in shares.values())
        print(f"{title}: {1 - wrong_words / all_words:.2%}")
        print(f"  at least 99% on {close:,} of {len(shares):,} pages")
        for name in sorted(shares, key=shares.__getitem__, reverse=True)[:worst]:
            print(f"  {name}: {shares[name]:.0%}", *list(differences[name][0])[:12])
