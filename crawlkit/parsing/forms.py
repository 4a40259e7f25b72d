"""The request that a browser sends for an HTML form (HTML Standard, section 4.10.21)."""

import codecs
import copy
import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote_plus

from turbohtml import Document, Element

from crawlkit import urls
from crawlkit.links.link_requests import LinkRequest
from crawlkit.links.request_secrets import is_secret
from crawlkit.parsing.charsets import charset_named
from crawlkit.parsing.tree import in_html_namespace

_URLENCODED, _MULTIPART, _PLAIN = (
    "application/x-www-form-urlencoded",
    "multipart/form-data",
    "text/plain",
)
# Python knows these charsets by other names, or knows a smaller one by this name.
_PYTHON_CODECS = {
    "Shift_JIS": "cp932",
    "EUC-KR": "cp949",
    "Big5": "cp950",
    "windows-874": "cp874",
    "ISO-8859-8-I": "iso8859-8",
    "x-mac-cyrillic": "mac-cyrillic",
    "x-user-defined": "ascii",
}
_CHECKABLE = "checkbox", "radio"
_SUBMITTERS = "submit", "image"

_Entry = tuple[str, str | None]
"""A name and its value. None stands for a file input, for which no file is chosen."""


def submission(
    form: Element,
    base_url: str,
    charset: str,
    fields: Mapping[str, Any],
    button: str | None = None,
    *,
    page_url: str = "",
) -> LinkRequest:
    """What a browser sends once `fields` are filled in and a button is pressed.

    A field that is given as None is left out, a list repeats it, and True or False ticks or clears
    a box. `button` is a button's name, value or text, or a CSS selector; the default is the first.
    `page_url` is needed if a `<base>` makes `base_url` another. Raises `ValueError` for bad use.
    """
    if form.tag != "form":
        raise ValueError(f"only a <form> can be submitted, and this is a <{form.tag}>")
    page_url = page_url or base_url
    controls = list(_controls(form))
    pressed = _pressed(controls, button, fields)

    def chosen(attribute: str) -> str:
        own = pressed.attr(f"form{attribute}") if pressed is not None else None
        return ((form.attr(attribute) or "") if own is None else own).strip()

    url = urls.absolute(base_url, chosen("action")) if chosen("action") else page_url
    if chosen("method").lower() == "dialog" or not url.startswith(("http://", "https://")):
        raise ValueError("this form sends no request: a script or a dialog handles it")
    url, charset = url.partition("#")[0], _charset(form, charset)
    entries = _filled(controls, pressed, fields, charset)

    typed = {name for name, value in entries if value}
    passwords = {_name(each) for each in controls if _type(each) == "password"} & typed
    is_post = chosen("method").lower() == "post"
    # A form that asks for a password twice sets one, and must not be sent again as a login.
    is_login = len(passwords) == 1
    secret = frozenset(passwords)
    if not is_post:
        secret |= {name for name in fields if name in typed and is_secret(name, "", None)}
        url = f"{url.partition('?')[0]}?{_urlencoded(entries, charset)}"
        return LinkRequest(url, login=is_login, secret_fields=secret)
    kind, body = _body(chosen("enctype").lower(), entries, charset)
    headers = {"Content-Type": kind} | _provenance(page_url, url)
    return LinkRequest(url, "POST", headers, body, login=is_login, secret_fields=secret)


def fitting_form(tree: Document, selector: str, fields: Mapping[str, Any]) -> Element:
    """Of the forms at a CSS selector, the first that has most of the fields.

    A page's first form is often its search box. Raises `ValueError` if there is none.
    """
    forms = [form for match in tree.select(selector) if (form := match.closest("form")) is not None]
    if not forms:
        raise ValueError(f"the page has no form at {selector!r}")
    return max(forms, key=lambda form: len(fields.keys() & set(map(_name, _controls(form)))))


def _controls(form: Element) -> Iterator[Element]:
    """The enabled controls that the form owns, in the page's order."""
    root = [form, *form.ancestors][-1]
    # In a table the parser leaves a form empty, and yet gives it the controls that follow.
    is_emptied = not len(form) and getattr(form.parent, "tag", "") in ("table", "tbody", "tr")
    latest = None
    for element in root.iter_elements(("form", "input", "button", "select", "textarea")):
        if element.tag == "form":
            latest = element
            continue
        if (owner := element.attr("form")) is not None:
            is_owned = bool(owner) and owner == form.attr("id")
        elif (around := element.closest("form")) is not None:
            is_owned = around == form
        else:
            is_owned = is_emptied and latest == form and _shares_table(element, form)
        if is_owned and in_html_namespace(element) and not _is_left_out(element):
            yield element


def _shares_table(control: Element, form: Element) -> bool:
    return form.closest("table") in list(control.ancestors)


def _is_left_out(control: Element) -> bool:
    return control.matches(":disabled") or control.closest("template") is not None


def _name(control: Element) -> str:
    return control.attr("name") or ""


def _type(control: Element) -> str:
    written = (control.attr("type") or "").lower()
    if control.tag == "button":
        return written if written in ("button", "reset") else "submit"
    return written if control.tag == "input" else control.tag


def _pressed(
    controls: list[Element], wanted: str | None, fields: Mapping[str, Any]
) -> Element | None:
    buttons = [control for control in controls if _type(control) in _SUBMITTERS]
    if wanted is None:
        named = [each for each in buttons if fields.get(_name(each)) is not None]
        exact = [each for each in named if each.attr("value") == fields[_name(each)]]
        return next(iter(exact + named + buttons), None)
    for each in buttons:
        if wanted in _labels(each):
            return each
    try:
        return next(each for each in buttons if each.matches(wanted))
    except (StopIteration, ValueError):
        known = ", ".join(repr(label) for each in buttons for label in _labels(each)) or "none"
        raise ValueError(f"the form has no button {wanted!r}. It has: {known}") from None


def _labels(button: Element) -> list[str]:
    labels = _name(button), button.attr("value"), " ".join(button.text.split())
    return [label for label in dict.fromkeys(labels) if label]


def _filled(
    controls: list[Element], pressed: Element | None, fields: Mapping[str, Any], charset: str
) -> list[_Entry]:
    """A given field takes the place of its first control. One that the form lacks comes last."""
    entries: list[_Entry] = []
    left = dict(fields)
    radios = [each for each in controls if _type(each) == "radio" and each.checked]
    ticked = {_name(radio): radio for radio in radios}  # The last of a group wins.
    for control in controls:
        name, kind = _name(control), _type(control)
        if name in left:
            entries += _given(name, left.pop(name), controls)
        elif name in fields or (kind in _SUBMITTERS and control != pressed):
            continue
        elif kind == "image":
            entries += [(f"{name}.{axis}" if name else axis, "0") for axis in "xy"]
        elif name and (kind != "radio" or ticked.get(name) == control):
            entries += [(name, value) for value in _values(control, charset)]
    for name, value in left.items():
        entries += _given(name, value, controls)
    return entries


def _values(control: Element, charset: str) -> list[str | None]:
    kind = _type(control)
    if kind == "file":
        return [None]
    if kind == "submit":
        return [control.attr("value", "Submit" if control.tag == "input" else "")]
    if kind == "hidden" and _name(control).lower() == "_charset_":
        return [charset]
    # The library knows each type's value, but only of the controls inside a form.
    alone = Element("form")
    alone.append(copy.deepcopy(control))
    for option in alone.select("option:not([value])"):
        option.attrs["value"] = re.sub(r"[ \t\n\f\r]+", " ", option.text).strip(" ")
    return [value for _, value in alone.form_data()]


def _given(name: str, value: Any, controls: list[Element]) -> list[_Entry]:
    if not isinstance(name, str):
        raise ValueError(f"a field's name must be text, and {name!r} is not")
    if isinstance(value, bool):
        boxes = [each for each in controls if _name(each) == name and _type(each) in _CHECKABLE]
        if not boxes:
            raise ValueError(f"the form has no box {name!r} to tick. Give its value as text")
        return [(name, boxes[0].attr("value", "on"))] if value else []
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    for each in values:
        if isinstance(each, bytes | Mapping | list | tuple | set | None):
            raise ValueError(f"the field {name!r} takes text or numbers, not {type(each).__name__}")
    return [(name, str(each)) for each in values]


def _charset(form: Element, of_page: str) -> str:
    labels = [*re.findall(r"[^\s,]+", form.attr("accept-charset") or ""), of_page]
    charset = next(filter(None, map(charset_named, labels)), "UTF-8")
    return "UTF-8" if charset.startswith(("UTF-16", "replacement")) else charset


def _encoded(text: str, charset: str) -> bytes:
    """A character that the charset lacks goes as a character reference."""
    text = re.sub(r"\r\n?|\n", "\r\n", text)
    return codecs.encode(text, _PYTHON_CODECS.get(charset, charset), "xmlcharrefreplace")


def _urlencoded(entries: list[_Entry], charset: str) -> str:
    def escaped(text: str) -> str:
        return quote_plus(_encoded(text, charset), safe="*").replace("~", "%7E")

    return "&".join(f"{escaped(name)}={escaped(value or '')}" for name, value in entries)


def _body(kind: str, entries: list[_Entry], charset: str) -> tuple[str, bytes]:
    if kind == _PLAIN:
        return kind, _encoded(
            "".join(f"{name}={value or ''}\n" for name, value in entries), charset
        )
    if kind != _MULTIPART:
        return _URLENCODED, _urlencoded(entries, charset).encode()
    parts = []
    for name, value in entries:
        quoted = re.sub(rb'["\r\n]', lambda mark: b"%%%02X" % mark[0][0], _encoded(name, charset))
        head = b'Content-Disposition: form-data; name="%s"' % quoted
        if value is None:
            head += b'; filename=""\r\nContent-Type: application/octet-stream'
        parts.append(b"\r\n%s\r\n\r\n%s\r\n" % (head, _encoded(value or "", charset)))
    # It is not random, so that the same form is the same request each time.
    boundary = b"----FormBoundary7MA4YWxkTrZu0gW"
    while any(boundary in part for part in parts):
        boundary = hashlib.sha1(boundary, usedforsecurity=False).hexdigest().encode()
    body = b"".join(b"--" + boundary + part for part in [*parts, b"--\r\n"])
    return f"{kind}; boundary={boundary.decode()}", body


def _provenance(page_url: str, action: str) -> dict[str, str]:
    """Servers check these against forgery. Another origin learns no more than ours."""
    page = urls.normalize(page_url)
    if not page or not page.startswith("http"):
        return {}
    origin = urls.origin_of(page)
    if page.startswith("https:") and not action.startswith("https:"):
        return {"Origin": "null"}
    return {"Origin": origin, "Referer": page if action.startswith(f"{origin}/") else f"{origin}/"}
