"""What type of content a page has."""

import re

from crawlkit.metadata import REQUISITE, Metadata, first

HTML_TYPES = ("text/html", "application/xhtml+xml")
PDF = "application/pdf"

_UNTYPED = ("", "application/unknown", "unknown/unknown", "*/*")
_GENERAL = (*_UNTYPED, "text/plain", "application/octet-stream")
# A script that sends a PDF often keeps its default type, and lets a blank line out first.
_PDF_START = re.compile(rb"(\xef\xbb\xbf)?\s{0,64}%PDF-")
_LOOKS_LIKE_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|!--|[a-z][a-z0-9]*[\s>])", re.I)
_BINARY = re.compile(rb"[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]")  # As WHATWG's MIME Sniffing has it.
_TEXT_ENDINGS = ("/json", "+json", "/xml", "+xml", "/javascript")


def media_type(content_type: str, content: bytes, *, sniff: bool = True) -> str:
    """In lower case and without parameters. Only a PDF overrules the type that a server names."""
    declared = content_type.partition(";")[0].strip().lower()
    if "," in declared:  # Two headers joined, or "text/html, charset=utf-8".
        declared = next((part.strip() for part in reversed(declared.split(",")) if "/" in part), "")
    if sniff and _PDF_START.match(content):
        return PDF
    if sniff and declared in _UNTYPED:
        if content.startswith(b"<?xml"):
            return "text/xml"
        if _LOOKS_LIKE_HTML.match(content[:512]):
            return "text/html"
        if content and not _BINARY.search(content, 0, 1445):
            return "text/plain"
    return declared


def is_html(content_type: str, content: bytes) -> bool:
    return media_type(content_type, content) in HTML_TYPES


def is_css(media: str, name: str, metadata: Metadata) -> bool:
    """A server that does not know the type sends a general one. `name` is a URL or a path."""
    if media not in _GENERAL:
        return media == "text/css"
    return name.partition("?")[0].endswith(".css") or first(metadata, REQUISITE) == "style"


def is_script(media: str, url: str) -> bool:
    is_named_so = url.partition("?")[0].endswith(".js")
    return media.endswith("javascript") or (media in _GENERAL and is_named_so)


def is_xml(media: str) -> bool:
    return media.startswith(("text/", "application/")) and media.endswith(("/xml", "+xml"))


def is_text(media: str) -> bool:
    return media.startswith("text/") or media.endswith(_TEXT_ENDINGS)
