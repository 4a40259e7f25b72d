"""Finds the secrets among a request's fields and headers, takes them out, and puts them back."""

import functools
import html
import re
from collections.abc import Callable, Collection, Mapping
from urllib.parse import unquote_plus

from crawlkit.links.stored_requests import REDACTED, content_type_in
from crawlkit.metadata import CALLBACK_DATA
from crawlkit.records import Page

Edit = Callable[[str, str], str]
"""Given a field's name and its value as it is sent, returns the value to put in its place."""

# These match whole words of a name, so that `passengers` or `sort_key` is no secret.
_PASSWORD = re.compile(r"passw(?:or[dt]|d)|pass ?(?:phrase|code)|\b(?:pwd?|authorization|cookie)\b")
_TOKEN = re.compile(
    r"token|secret|credential|\b(?:auth|bearer|jwt|sid|pass|pin|t?otp|cv[vc])\b"
    r"|sess(?:ion)? ?(?:id|key)|(?:api|app|access|private|license|subscription) ?key"
)
_CURSOR = re.compile(r"\b(?:page|paging|pagination|next|cursor|continuation|scroll|resumption)")
_ANTI_FORGERY = re.compile(r"[cx]srf|nonce|authenticity|verification ?token|^ token$|form key")

_FORM_FIELD = re.compile(r"(?<![^&])(?P<name>[^&=]*)=(?P<value>[^&]*)")
_TEXT_FIELD = re.compile(r"^(?P<name>[^=\r\n]*)=(?P<value>[^\r\n]*)", re.MULTILINE)
_JSON_FIELD = re.compile(
    r'"(?P<name>(?:[^"\\]|\\.)*+)"(?:\s*:\s*(?P<value>"(?:[^"\\]|\\.)*+"|-?\d[\d.eE+-]*+))?'
)
_PART = r'(?s)\bname="(?P<name>[^"]*)"(?:[^\r]|\r\n(?!\r))*+\r\n\r\n(?P<value>.*?)(?=\r\n--{})'
_JSON_ESCAPE = re.compile(r"\\u00([0-7][0-9A-Fa-f])|\\/")
_XML_FIELD = re.compile(r"<(?P<name>[\w:.-]++)[^<>]*+>(?P<value>[^<]++)(?=</)")
_XML_ATTRIBUTE = re.compile(r"""\s(?P<name>[\w:.-]++)=(["'])(?P<value>[^<]*?)\2""")
# A GraphQL argument or a JSON member: as it is, inside a JSON string, and inside a form's field.
_ARGUMENT = re.compile(r'(?P<name>\w++)(?:"?\s*+:\s*+"(?P<value>(?:[^"\\]|\\.)*+)")?')
_ARGUMENT_IN_JSON = re.compile(
    r'\\.|(?P<name>\w++)(?:(?:\\")?\s*+:\s*+\\"(?P<value>(?:[^\\]|\\\\\\?.|\\[^"\\])*+)\\")?'
)
_ARGUMENT_IN_FORM = re.compile(
    r"%..|(?P<name>\w++)(?:(?:%22)?%3A(?:\+|%20)*+%22(?P<value>(?:%5C%..|(?!%22).)*+)%22)?", re.I
)
_GRAPHQL = re.compile(r"\s*(?:(?:query|mutation)\b[^=&]*?[({]|\{\s*\w)")


def is_secret(name: str, value: str, page: Page | None) -> bool:
    """A token that the page itself shows is stored with the page, and often says what is next."""
    words = _words(name)
    if _PASSWORD.search(words):
        return True
    if is_anti_forgery(name):
        return not (page and _is_shown(value, page.content))
    if not _TOKEN.search(words) or _CURSOR.search(words):
        return False
    return not (page and (_is_shown(value, page.content) or _is_shown(value, _beside(page))))


def is_anti_forgery(name: str) -> bool:
    """Such a token differs each time that a form is shown, and says nothing of what is asked."""
    return _ANTI_FORGERY.search(_words(name)) is not None


def redacted_url(url: str, names: Collection[str]) -> str:
    return edit_query(url, lambda name, value: REDACTED if name in names else value)


def edit_query(url: str, edit: Edit) -> str:
    address, mark, query = url.partition("?")
    return address + mark + _edit(_FORM_FIELD, query, edit)


def edit_body(body: str, headers: Mapping[str, str], edit: Edit) -> str:
    """Edit the fields of a form, of JSON, GraphQL or XML. `body` is decoded as Latin-1."""
    kind = content_type_in(headers)
    if boundary := re.search(r'boundary="?([^";]+)', kind):
        parts = re.compile(_PART.format(re.escape(boundary[1])))
        return _edit(parts, body, _nested(_ARGUMENT, edit))
    if _GRAPHQL.match(body):
        return _edit(_ARGUMENT, body, edit)
    start = body.lstrip()[:1]
    if start in ("{", "["):
        return _edit(_JSON_FIELD, body, functools.partial(_edit_json, edit=edit))
    if start == "<":
        return _edit(_XML_ATTRIBUTE, _edit(_XML_FIELD, body, edit), edit)
    if kind.startswith("text/plain"):
        return _edit(_TEXT_FIELD, body, edit)
    return _edit(_FORM_FIELD, body, _nested(_ARGUMENT_IN_FORM, edit))


def _nested(fields: re.Pattern[str], edit: Edit) -> Edit:
    """Also edits the fields inside a value, which may be a GraphQL query or JSON."""

    def edit_both(name: str, value: str) -> str:
        edited = edit(name, value)
        has_fields = edited == value and ('"' in value or "%22" in value)
        return _edit(fields, value, edit) if has_fields else edited

    return edit_both


def _edit(fields: re.Pattern[str], text: str, edit: Edit) -> str:
    def edited(field: re.Match[str]) -> str:
        if not field["value"]:
            return field[0]
        before = text[field.start() : field.start("value")]
        after = text[field.end("value") : field.end()]
        return before + edit(unquote_plus(field["name"]), field["value"]) + after

    return fields.sub(edited, text)


def _edit_json(name: str, value: str, edit: Edit) -> str:
    """A redacted number is written as a string with a `#`, so that it comes back as a number."""
    if value.startswith('"') and value != f'"#{REDACTED}"':
        edit = _nested(_ARGUMENT_IN_JSON, edit)
        return value if value == '""' else f'"{edit(name, value[1:-1])}"'
    edited = edit(name, REDACTED if value.startswith('"') else value)
    return f'"#{REDACTED}"' if edited == REDACTED else edited


def _beside(page: Page) -> bytes:
    """What else is stored with a page, and may have given its function a value."""
    texts = [page.url, *(value for _, value in page.headers), *page.metadata.get(CALLBACK_DATA, ())]
    return "\n".join(texts).encode(errors="replace")


def _is_shown(value: str, content: bytes) -> bool:
    """Whether a page has this value, which is spelt as in a request, as a word of its own."""
    spellings = {value, unquote_plus(value, "latin-1")}

    def has(text: str) -> bool:
        words = (rf"(?<![\w-]){re.escape(each)}(?![\w-])" for each in spellings if each in text)
        return any(re.search(word, text) for word in words)

    text = content.decode("latin-1")
    return has(text) or has(html.unescape(_JSON_ESCAPE.sub(_unescaped, text)))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else "/"


@functools.lru_cache(maxsize=1000)
def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z0-9])", " ", name).lower()
