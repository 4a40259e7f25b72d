"""The modern workload: the pages of WCXB's `dev` split, made into one site."""

import gzip
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.prerequisites import SetupError, cached

SOURCE = "github.com/Murrough-Foley/web-content-extraction-benchmark"
# Comments are matched too, so that a <head> inside one is passed over.
HEAD = re.compile(rb"<!--.*?-->|(<head(?:\s[^>]*)?>)", re.IGNORECASE | re.DOTALL)
DOCTYPE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:<!doctype[^>]*>)?", re.IGNORECASE)
# Crawlers differ in whether they obey these, so their work would differ.
DIRECTIVES = re.compile(
    rb"""<base\s[^>]*>
    | <meta\s[^>]*\b(?:name|http-equiv)\s*=\s*["']?\s*(?:robots|x-robots-tag|refresh)\b[^>]*>""",
    re.IGNORECASE | re.VERBOSE,
)


def site_folder(wcxb: Path, every: int = 1) -> Path:
    """A folder of gzipped pages and their index, with one in `every` of WCXB's pages."""
    sources = sorted((wcxb / "dev" / "html").glob("*.html.gz"))[::every]
    if not sources:
        raise SetupError(f"{wcxb} has no pages in dev/html. Give the folder of a copy of {SOURCE}.")
    listing = repr([(file.name, file.stat().st_size) for file in sources])
    version = hashlib.sha1(Path(__file__).read_bytes() + listing.encode()).hexdigest()[:12]
    return cached(f"modern-{version}", lambda folder: write_site(sources, folder))


def write_site(sources: Sequence[Path], folder: Path) -> None:
    links = []
    for source in sources:
        name = source.name.partition(".")[0]
        html = rebased(gzip.decompress(source.read_bytes()), f"https://site-{name}.example/")
        (folder / source.name).write_bytes(gzip.compress(html, compresslevel=6))
        links.append(f'<li><a href="{source.stem}">Page {name}</a>\n')
    index = f"<!doctype html><title>Pages</title><body><ul>{''.join(links)}</ul>"
    (folder / "index.html.gz").write_bytes(gzip.compress(index.encode()))


def rebased(html: bytes, base: str) -> bytes:
    """The page with its links sent to `base`, and with no robots or refresh tag."""
    html = DIRECTIVES.sub(b"", html)
    head = next((match for match in HEAD.finditer(html) if match[1]), None)
    at = (head or DOCTYPE.match(html)).end()
    return b'%s<base href="%s">%s' % (html[:at], base.encode(), html[at:])
