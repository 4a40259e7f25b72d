"""The text of XML and PDF documents."""

import contextlib
import re

from crawlkit.parsing.text import tidy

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


def xml_text(source: str) -> str:
    """Broken XML is read too. Declarations are skipped, so no entity of theirs is expanded."""

    import html  # Its table of entities is slow to load.

    def between_words(markup: re.Match[str]) -> str:
        return html.escape(markup["literal"]) if markup["literal"] else " "

    return tidy(html.unescape(_XML_MARKUP.sub(between_words, source)))


def pdf_title_and_text(content: bytes) -> tuple[str, str, bool]:
    """The last says whether the text is whole."""
    import pypdfium2

    texts, room = [], MAX_PDF_CHARACTERS
    with contextlib.closing(pypdfium2.PdfDocument(content)) as pdf:
        for page in pdf:
            with contextlib.closing(page):
                text = page.get_textpage().get_text_bounded()
            texts.append(text[:room])
            if (room := room - len(text)) < 0:
                break
        # PDFium puts U+0002 where a hyphen parted a word at the end of a line.
        return pdf.get_metadata_value("Title"), " ".join(texts).replace("\x02", ""), room >= 0
