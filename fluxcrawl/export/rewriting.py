"""Replaces the URLs in HTML and CSS, and leaves all the rest as it is written."""

import html
import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from crawlkit.parsing.css import css_urls
from crawlkit.parsing.requisites import holds_css, loading_attributes, names_a_file, url_spans

Relink = Callable[[str, bool], str]
"""Gives the new form of a reference. It is told whether a browser loads that with the page."""
NOTHING = "data:,"
"""Stands for a requisite that the mirror lacks, so that a browser asks no server for it."""

_ATTRIBUTES = r"""(?:[^>=]++ | =\s*+(?:"[^"]*+"|'[^']*+')?)*+"""
# Inside the elements of the second line there are no tags.
_MARKUP = re.compile(
    rf"""<!--(?:-?>|.*?(?:--!?>|\Z))
    | <(?P<raw>script|style|textarea|title|xmp)(?=[\s>])(?P<own>{_ATTRIBUTES})(?<!/)>
        (?P<text>.*?)(?=</(?P=raw)[\s/>]|\Z)
    | <(?P<tag>[a-z][^\s/>]*+)(?P<attributes>{_ATTRIBUTES})""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_ATTRIBUTE = re.compile(r"""([^\s/=]++)(?:\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|(\S*+)))?""")
_MAY_HAVE_URL = re.compile(r"href|src|data|\(|poster|background|action|http-equiv", re.IGNORECASE)
# In an attribute, `&copy=1` is not an entity.
_ENTITY = re.compile(r"&(?:#\w+;?|\w+;)")
_REFRESH = re.compile(r"""(\s*[\d.]+\s*[;,]\s*(?:url\s*=\s*)?)["']?([^"']+).*""", re.I | re.DOTALL)
_LINKS = {"a": "href", "area": "href", "link": "href", "form": "action"}
_HINTS = {"preconnect", "dns-prefetch", "prefetch", "prerender"}
# A browser refuses a local file that has any of these.
_ONLY_ON_A_SERVER = ("integrity", "crossorigin")


def base_of(source: str) -> str | None:
    """The `href` of the first `base` element."""
    for markup in _MARKUP.finditer(source) if re.search("<base", source, re.I) else ():
        is_base = (markup["tag"] or "").lower() == "base"
        if is_base and "href" in (values := _values(markup["attributes"])):
            return values["href"]
    return None


def rewritten_css(css: str, relink: Relink) -> str:
    urls = (url for url in css_urls(css) if names_a_file(url.reference))
    return _spliced(css, ((*url[2:], _css_string(relink(url.reference, True))) for url in urls))


def rewritten_html(source: str, relink: Relink) -> str:
    def rewritten(markup: re.Match[str]) -> str:
        if tag := markup["raw"]:
            text = markup["text"]
            text = rewritten_css(text, relink) if tag.lower() == "style" else text
            return f"<{tag}{_rewritten_tag(tag.lower(), markup['own'], relink)}>{text}"
        if tag := markup["tag"]:
            return f"<{tag}{_rewritten_tag(tag.lower(), markup['attributes'], relink)}"
        return markup[0]

    return _MARKUP.sub(rewritten, source)


def _rewritten_tag(tag: str, attributes: str, relink: Relink) -> str:
    if not _MAY_HAVE_URL.search(attributes):
        return attributes
    changes = _changes(tag, _values(attributes), relink)

    def changed(attribute: re.Match[str]) -> str:
        if (name := attribute[1].lower()) not in changes:
            return attribute[0]
        value = changes[name]
        return "" if value is None else f'{attribute[1]}="{html.escape(value)}"'

    return _ATTRIBUTE.sub(changed, attributes) if changes else attributes


def _changes(tag: str, values: dict[str, str], relink: Relink) -> dict[str, str | None]:
    """The new values of attributes. None removes one."""
    changes: dict[str, str | None] = {}
    for name, value, _ in loading_attributes(tag, values.get):
        if holds_css(name, value):
            changes[name] = rewritten_css(value, relink)
        elif name.endswith("set"):
            changes[name] = ", ".join(_candidates(name, value, relink)) or None
        else:
            changes[name] = relink(value, True) if names_a_file(value) else value
    if changes:
        changes |= dict.fromkeys(_ONLY_ON_A_SERVER)
    rels = set(values.get("rel", "").lower().split()) if tag == "link" else set()
    if tag == "base" or (rels & _HINTS and "href" not in changes):
        changes["href"] = None
    elif (name := _LINKS.get(tag, "")) in values and name not in changes:
        if names_a_file(values[name]) and "canonical" not in rels:
            changes[name] = relink(values[name], False)
    elif tag == "meta":
        header = values.get("http-equiv", "").lower()
        if header == "content-security-policy":
            changes["http-equiv"] = None
        elif header == "refresh" and (refresh := _REFRESH.fullmatch(values.get("content", ""))):
            changes["content"] = refresh[1] + relink(refresh[2], False)
    return changes


def _candidates(name: str, srcset: str, relink: Relink) -> Iterator[str]:
    """Those that the mirror has, so that a browser chooses among them."""
    for (start, end), (following, _) in pairwise([*url_spans(name, srcset), (len(srcset), 0)]):
        url, descriptor = srcset[start:end], srcset[end:following].strip(", \t\r\n\f")
        if (url := relink(url, True) if names_a_file(url) else url) != NOTHING:
            yield f"{url} {descriptor}".rstrip()


def _values(attributes: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, *written in _ATTRIBUTE.findall(attributes):
        value = "".join(written)
        if "&" in value:
            value = _ENTITY.sub(lambda entity: html.unescape(entity[0]), value)
        values.setdefault(name.lower(), value)
    return values


def _spliced(text: str, edits: Iterator[tuple[int, int, str]]) -> str:
    pieces, position = list[str](), 0
    for start, end, new in edits:
        pieces += text[position:start], new
        position = end
    return "".join([*pieces, text[position:]])


def _css_string(url: str) -> str:
    return '"' + re.sub(r'["\\\n<]', lambda sign: f"\\{ord(sign[0]):x} ", url) + '"'
