import pkgutil
from pathlib import Path

import pytest

from crawlkit.parsing.reader import PageParser
from crawlkit.parsing.settings import ParserSettings
from crawlkit.records import Page
from tests.conftest import unavailable

URL = "http://example.test/docs/page"


def served(body, content_type="text/html", url=URL, **fields):
    body = body.encode() if isinstance(body, str) else body
    return Page(url, body, headers=[("Content-Type", content_type)], **fields)


def reader(config=None):
    return PageParser(ParserSettings.read(config or {}), (), pkgutil.resolve_name)


def read(body, config=None, content_type="text/html", **fields):
    return reader(config).read(served(body, content_type, **fields))


def pdf(text, title):
    stream = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Contents 4 0 R"
        "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>",
        f"<</Length {len(stream)}>>stream\n{stream}\nendstream",
        f"<</Title({title})>>",
    ]
    body = "".join(f"{number} 0 obj\n{body}\nendobj\n" for number, body in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R/Info 5 0 R>>\n%%EOF".encode()


@pytest.fixture
def manual():
    folder = Path("/usr/share/doc/python3.11/html")
    if not folder.is_dir():
        unavailable("Debian's python3.11-doc is not installed")
    return folder
