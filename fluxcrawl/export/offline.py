"""Points the links of a mirror's pages and style sheets at its own files."""

import codecs
import functools
import posixpath
from collections.abc import Callable
from urllib.parse import quote

from crawlkit import urls
from crawlkit.links.canonical import Canonicalizer, CanonicalSettings
from crawlkit.parsing.charsets import decoded
from crawlkit.parsing.css import decoded_css
from crawlkit.parsing.links import in_charset
from crawlkit.parsing.media import HTML_TYPES, is_css, is_script, media_type
from crawlkit.records import Page
from fluxcrawl.export.rewriting import NOTHING, Relink, base_of, rewritten_css, rewritten_html


class OfflineLinks:
    """Rewrites the files of one mirror. A link that leaves it becomes absolute."""

    def __init__(self, canonical: CanonicalSettings) -> None:
        self._spellings = (
            Canonicalizer(canonical.for_requisites()).resolve,
            Canonicalizer(canonical).resolve,
        )
        self.missing, self.first_missing = 0, ""
        """How many references to requisites led to no file, and the first such URL."""

    def rewritten(
        self, page: Page, path: str, path_of: Callable[[str], str | None]
    ) -> bytes | None:
        """The content for the file `path`; None if it stays as it is."""
        content_type = page.header("content-type")
        media = media_type(content_type, page.content)
        if media in HTML_TYPES:
            source = decoded(page.url, page.content, content_type)
            base = urls.absolute(page.url, base_of(source.text) or "")
            base = base if urls.normalize(base) else page.url
            text = rewritten_html(source.text, self._relink(base, source.charset, path, path_of))
        elif is_css(media, path, {}):
            css = decoded_css(page.url, page.content, content_type)
            text = rewritten_css(css, self._relink(page.url, "UTF-8", path, path_of))
        elif is_script(media, path) and not page.content.isascii():
            # It would be read in its page's charset, which on a disk may be another.
            text = decoded(page.url, page.content, content_type, markup=False).text
        else:
            return None
        # A file has no header to name its charset, and this mark overrules what its text says.
        is_plain = text.isascii() and page.content.isascii()
        return (b"" if is_plain else codecs.BOM_UTF8) + text.encode(errors="replace")

    def _relink(
        self, base: str, charset: str, path: str, path_of: Callable[[str], str | None]
    ) -> Relink:
        parsed, folder = urls.parse(base), posixpath.dirname(path)
        assert parsed
        spellings = [in_charset(resolve, charset) for resolve in self._spellings]

        @functools.lru_cache(maxsize=1024)
        def local(reference: str) -> str | None:
            for resolve in spellings:
                if (url := resolve(parsed, reference)) and (found := path_of(url)):
                    return _relative(found, folder)
            return None

        def relink(reference: str, is_loaded: bool) -> str:
            address, mark, fragment = reference.strip().partition("#")
            if found := local(address):
                return found + mark + fragment
            if not is_loaded:
                return urls.absolute(base, reference)
            self.missing += 1
            self.first_missing = self.first_missing or urls.absolute(base, reference)
            return NOTHING

        return relink


@functools.lru_cache(maxsize=10_000)
def _relative(path: str, folder: str) -> str:
    return quote(posixpath.relpath(f"/{path}", f"/{folder}"), safe="/@=")
