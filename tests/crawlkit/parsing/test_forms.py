"""A submitted form is the request that Chromium sends."""

import re

import pytest

from crawlkit.parsing.forms import fitting_form, submission
from crawlkit.parsing.tree import parse_tree
from tests.chromium import chromium
from tests.web import Reply, page

CONTROLS = """
<input type=hidden name=token value="a+b/c=~*"><input type=hidden name=_charset_>
<input name=text value=" é€ 日本&#10;x"><input name=empty><input value=nameless>
<input type=checkbox name=box checked><input type=checkbox name=box value=2>
<input type=radio name=r value=1 checked><input type=radio name=r value=2 checked>
<select name=one><option disabled>no<option> first  choice <option>b</select>
<select name=many multiple><option selected>a<option selected value=B>b<option>c</select>
<select name=none size=2><option>a</select>
<textarea name='a"b'>
line&#13;one
two</textarea>
<input name=off value=1 disabled><input name=elsewhere form=other>
<fieldset disabled><legend><input name=legend value=1></legend><input name=in value=1></fieldset>
<template><input name=template></template><input type=file name=file>
<input type=number name=n value=x><input type=email name=e value=" a@b.c "><input type=range name=g>
<input type=reset name=reset><button type=button name=plain></button>
<button name=go value=1 id=first>Go</button><input type=submit name=second id=second>
<button id=third formaction="/other?old=1#x" formmethod=get>Third</button>
<input type=image name=image id=image>
"""
OUTSIDE = "<input name=outside value=1 form=f><input name=stray><form id=other></form>"
FORMS = [
    *(
        (f"<form id=f novalidate {attributes}>{CONTROLS}</form>{OUTSIDE}", charset, button)
        for attributes, charset, button in [
            ("action='/to?old=1'", "UTF-8", None),
            ("method=POST", "UTF-8", "#second"),
            ("method=post action=to", "windows-1252", "#image"),
            ("method=post action=to", "UTF-8", "#third"),
            ("method=post accept-charset='none, shift_jis'", "UTF-8", None),
            ("method=post enctype=multipart/form-data", "UTF-8", None),
            ("method=post enctype=text/plain", "EUC-KR", None),
        ]
    ),
    (
        "<table><form id=f method=post><tr><td><input name=a value=1><button id=first>Go</button>"
        "</td></tr></form></table><input name=after>",
        "UTF-8",
        None,
    ),
]


def submitted(html, fields=None, button=None, url="https://shop.example/a", charset="UTF-8"):
    form = fitting_form(parse_tree(html), "form", fields or {})
    return submission(form, url, charset, fields or {}, button)


def test_it_is_what_chromium_sends(web):
    site = web.site()
    site.default = page()

    def compared(method, url, headers, body):
        kind = headers.get("Content-Type", "")
        boundary = kind.partition("boundary=")[2] or "no boundary"
        sent_from = [headers.get(name) for name in ("Origin", "Referer") if method == "POST"]
        return (
            method,
            url,
            kind.replace(boundary, ""),
            sent_from,
            body.replace(boundary.encode(), b""),
        )

    with chromium() as browser:
        tab = browser.new_page()
        for number, (html, charset, button) in enumerate(FORMS):
            path = f"/form/{number}?own=1"
            content = html.encode(charset, "xmlcharrefreplace")
            site.pages[path] = Reply(content, content_type=f"text/html; charset={charset}")
            tab.goto(site.url(path))
            before = len(site.hits)
            with tab.expect_navigation():
                tab.eval_on_selector(button or "#first", "button => button.click()")
            hit = next(hit for hit in site.hits[before:] if hit.path != "/favicon.ico")
            ours = submitted(html, None, button, site.url(path), charset)
            assert compared(ours.method, ours.url, ours.headers, ours.body) == compared(
                hit.method, site.url(hit.path), hit.headers, hit.body
            )


def test_given_fields_replace_drop_repeat_tick_and_add():
    html = """<form><input name=q></form><form method=post><input name=a value=1>
    <input name=b value=2><input type=checkbox name=c value=yes><input type=checkbox name=d checked>
    <select name=e multiple></select><button name=do value=save></button>
    <button name=do value=next formaction=/next></button></form>"""
    fields = {"new": 1.5, "a": None, "b": "x y", "c": True, "d": False, "e": [1, 2], "do": "next"}
    request = submitted(html, fields)
    assert request.body == b"b=x+y&c=yes&e=1&e=2&do=next&new=1.5"
    assert request.url == "https://shop.example/next"


@pytest.mark.parametrize(
    ("fields", "is_login"), [({"a": "x"}, True), ({"q": "x"}, False), ({"a": "x", "b": "x"}, False)]
)
def test_a_form_is_a_login_if_one_password_is_filled_in(fields, is_login):
    html = (
        "<form method=post><input name=q><input type=password name=a><input type=password name=b>"
    )
    request = submitted(html, fields)
    assert (request.login, request.secret_fields) == (is_login, fields.keys() - {"q"})


@pytest.mark.parametrize(
    ("html", "fields", "button", "message"),
    [
        ("<p>", {}, None, "the page has no form at 'form'"),
        ("<form action='javascript:go()'>", {}, None, "sends no request"),
        ("<form><button name=a>Go</button>", {}, "Stop!", "no button 'Stop!'. It has: 'a', 'Go'"),
        ("<form><input name=a>", {"a": True}, None, "no box 'a' to tick"),
        ("<form>", {"a": {"b": 1}}, None, "'a' takes text or numbers, not dict"),
    ],
)
def test_bad_use_is_named(html, fields, button, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        submitted(html, fields, button)
