"""What a browser takes for text or for a pattern says nothing about the page."""

import pytest

from tests.crawlkit.parsing.conftest import read

CLAIMS = (
    "<title>Wrong</title><link rel=canonical href=/wrong><base href=/wrong/>"
    "<meta name=robots content=noindex,nofollow><meta http-equiv=refresh content='0;url=/wrong'>"
    '<script type=application/ld+json>{"name": "Wrong"}</script>Wrong'
)
EVERYTHING = {
    "content.markdown": True,
    "content.json.ld": True,
    "extractors": {"it": {"fields": {"link": "p a::attr(href)", "name": {"json": "name"}}}},
}


@pytest.mark.parametrize(
    "nesting",
    [
        *("iframe", "noembed", "noframes", "template", "template template"),
        *("template noscript", "noscript template", "noscript iframe", "iframe noscript"),
    ],
)
def test_it_counts_for_nothing(nesting):
    html = CLAIMS
    for tag in reversed(nesting.split()):
        html = f"<{tag}>{html}</{tag}>"
    reading = read(f"<body>{html}<p><a href=next>Right</a>", EVERYTHING)
    document, target = reading.document, "http://example.test/docs/next"

    assert (document.title, document.canonical, document.json_ld) == ("", "", [])
    assert (document.text, document.markdown) == ("Right", f"[Right]({target})")
    assert not [key for key in document.metadata if key.startswith("robots")]
    assert reading.outlinks.links == [target]
    assert document.records == {"it": [{"link": target, "name": None}]}


def test_the_page_still_speaks_for_itself_after_it():
    own = "<title>Right</title><link rel=canonical href=own><base href=/right/>"
    document = read(f"<template>{CLAIMS}</template><svg><link rel=canonical href=x></svg>{own}")

    assert document.document.title == "Right"
    assert document.document.canonical == "http://example.test/right/own"
