"""Chooses a parser by content type, and runs those for anything but HTML."""

import contextlib
import functools
import importlib
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from crawlkit.extras import MissingExtraError, require
from crawlkit.parsing.charsets import DecodedText
from crawlkit.parsing.html import MAX_TITLE
from crawlkit.parsing.media import HTML_TYPES, PDF, is_xml, media_type
from crawlkit.parsing.settings import TypeSettings
from crawlkit.parsing.text import exceeds, label, tidy
from crawlkit.parsing.truncation import Part, with_cuts
from crawlkit.patterns import user_regex
from crawlkit.records import Document, Page
from topology.settings import ConfigError, Problem, SettingsError

log = logging.getLogger(__name__)

HTML, TEXT, XML = "html", "text", "xml"
_STOCK = {"text/plain": TEXT, "text/markdown": TEXT} | dict.fromkeys(HTML_TYPES, HTML)
_TYPE = re.compile(r"[\w.+-]+/([\w.+-]+|\*)")
MAX_PDF_CHARACTERS = 32_000_000

# Whatever is opened may run to the end of the text, so that nothing is scanned twice.
_XML_MARKUP = re.compile(
    r"""<(?: !\[CDATA\[ (?P<literal>.*?) (?:\]\]>|\Z)
           | !-- .*? (?:-->|\Z)
           | !DOCTYPE [^\[>]*+ \[ .*? (?:\]\s*+>|\Z)
           | (?:[^>"']++ | "[^"<]*+"? | '[^'<]*+'?)*+ >?
    )""",
    re.DOTALL | re.VERBOSE,
)


class Parsers:
    """The parser of each content type, by name: `html`, `text`, `xml`, `pdf`, or a user's class."""

    def __init__(self, settings: TypeSettings, load_class: Callable[[str], type]) -> None:
        self._settings = settings
        self._own_names = {media.strip().lower(): name for media, name in settings.parsers.items()}
        self._own = {
            name: _load(media, name, load_class) for media, name in self._own_names.items()
        }
        self._instances: dict[str, Any] = {}
        try:
            self._whitelist = [
                user_regex(pattern, ignore_case=True) for pattern in settings.whitelist
            ]
        except ConfigError as error:
            key = "parser.mimetype.whitelist"
            raise SettingsError([Problem(f"{key}: {error}.", key=key)]) from None

    def media_of(self, page: Page) -> str:
        return media_type(page.header("content-type"), page.content, sniff=self._settings.sniff)

    def unwanted_type(self, page: Page) -> str | None:
        html_only = self._settings.html_only
        if not (html_only or self._whitelist) or (media := self.media_of(page)) in HTML_TYPES:
            return None
        media = tidy(media)
        return (
            media
            if html_only or not any(pattern.fullmatch(media) for pattern in self._whitelist)
            else None
        )

    def name_for(self, media: str) -> str:
        """Empty if no parser reads this type."""
        if name := self._own_names.get(media) or _STOCK.get(media):
            return name
        if name := self._own_names.get(media.partition("/")[0] + "/*"):
            return name
        if media == PDF:
            return "pdf" if _can_read_pdf() else ""
        return XML if is_xml(media) else ""

    def parse(self, name: str, page: Page, source: DecodedText | None) -> Document:
        """The links of the document are still as the page spells them."""
        if name in self._own:
            document = self._parse_with_own(name, page)
        elif source is None:
            document = _read_pdf(page)
        else:
            document = Document.of(page, text=xml_text(source.text) if name == XML else source.text)
        document = with_cuts(document, [Part.TITLE] * exceeds(document.title, MAX_TITLE))
        return document.replace(title=label(document.title, MAX_TITLE), text=tidy(document.text))

    def warm_up(self) -> None:
        for name in self._own:
            self._instance(name)
        with contextlib.suppress(ImportError):
            importlib.import_module("pypdfium2")

    def _instance(self, name: str) -> Any:
        if name not in self._instances:
            self._instances[name] = self._own[name]()
        return self._instances[name]

    def _parse_with_own(self, name: str, page: Page) -> Document:
        document = self._instance(name).parse(page)
        if not isinstance(document, Document):
            raise TypeError(f"{name}.parse returned {type(document).__name__}, not a Document")
        # What a store could not hold must fail here, where it costs only this page.
        packed = msgspec.msgpack.encode(document.replace(url=page.url, content=b""))
        return msgspec.msgpack.decode(packed, type=Document).replace(content=page.content)


def _load(media: str, name: str, load_class: Callable[[str], type]) -> type:
    try:
        if not _TYPE.fullmatch(media):
            raise ValueError(f"{media!r:.80} is not a content type such as text/csv or image/*.")
        chosen = load_class(name)
        if not callable(getattr(chosen, "parse", None)):
            raise TypeError(f"{name} needs a method parse(self, page) that returns a Document.")
    except Exception as error:
        raise SettingsError([Problem(f"content.parsers: {error}", key="content.parsers")]) from None
    return chosen


@functools.cache
def _can_read_pdf() -> bool:
    try:
        require("pypdfium2", "pdf", "Reading the text of PDF files")
    except MissingExtraError as error:
        log.warning("%s", error)
        return False
    return True


def xml_text(source: str) -> str:
    """Broken XML is read too. Declarations are skipped, so no entity of theirs is expanded."""

    import html  # Its table of entities is slow to load.

    def between_words(markup: re.Match[str]) -> str:
        return html.escape(markup["literal"]) if markup["literal"] else " "

    return tidy(html.unescape(_XML_MARKUP.sub(between_words, source)))


def _read_pdf(source: Page) -> Document:
    import pypdfium2

    texts, links, room = [], dict[str, str](), MAX_PDF_CHARACTERS
    with contextlib.closing(pypdfium2.PdfDocument(source.content)) as pdf:
        for page in pdf:
            with contextlib.closing(page):
                text = page.get_textpage().get_text_bounded()
                links |= dict.fromkeys(_pdf_links(pdf, page), "")
            texts.append(text[:room])
            if (room := room - len(text)) < 0:
                break
        title = pdf.get_metadata_value("Title")
    # PDFium puts U+0002 where a hyphen parted a word at the end of a line.
    document = Document.of(source, title=title, text=" ".join(texts).replace("\x02", ""))
    return with_cuts(document.replace(links=links), [Part.TEXT] * (room < 0))


def _pdf_links(pdf: Any, page: Any) -> Iterator[str]:
    """The URIs of a page's link annotations."""
    import ctypes

    from pypdfium2 import raw

    position, link = ctypes.c_int(0), raw.FPDF_LINK()
    while raw.FPDFLink_Enumerate(page, ctypes.byref(position), ctypes.byref(link)):
        action = raw.FPDFLink_GetAction(link)
        if action and (size := raw.FPDFAction_GetURIPath(pdf, action, None, 0)):
            uri = ctypes.create_string_buffer(size)
            raw.FPDFAction_GetURIPath(pdf, action, uri, size)
            reference = uri.value.decode(errors="replace")
            # Readers take a bare `www.` name for a site, and authors rely on that.
            yield f"http://{reference}" if reference.startswith("www.") else reference
