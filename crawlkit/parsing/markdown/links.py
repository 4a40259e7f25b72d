"""Prepares links and images for the library's Markdown: absolute, harmless and not empty."""

import re

from turbohtml import Element

from crawlkit import urls
from crawlkit.parsing.links import MAX_LINK_CHARACTERS
from crawlkit.parsing.markdown.blocks import is_empty
from crawlkit.parsing.tree import parent_of

_SCHEMES = ("http:", "https:", "ftp:", "ftps:", "mailto:")
_UNSAFE = re.compile(r"[ ()<>\\|`\"']")
_PLAIN_FRAGMENT = re.compile(r"[\w.-]*", re.ASCII)
# Where a script loads an image late, `src` is missing or a placeholder, and one of these is real.
_IMAGE_SOURCES = (
    *("data-src", "data-lazy-src", "data-original", "data-lazy", "data-srcset", "data-lazy-srcset"),
    *("src", "srcset"),
)
_SECTIONS = "h1, h2, h3, h4, h5, h6, pre, table, li, blockquote"
_SECTION_TAGS = _SECTIONS.split(", ")


def mend(root: Element, base: str) -> bool:
    """False if the addresses came to so much that some were left out."""
    addresses = _Addresses(base)
    for image in list(root.iter_elements("img")):
        _mend_image(image, addresses)
    for link in list(root.iter_elements("a")):
        address = addresses.of(link.attr("href"))
        if not address or is_empty(link):
            link.unwrap()
            continue
        link.attrs["href"] = address
        if link.attr("title") is not None:
            del link.attrs["title"]
    cards = dict.fromkeys(part.closest("a") for part in root.iter_elements(_SECTION_TAGS))
    for link in filter(None, cards):
        _move_into_card(link)
    for link in root.select("code > a"):
        _move_out_of_code(link)
    return addresses.is_whole


class _Addresses:
    """Resolves the URLs of a page's links and images, within a limit on their total length."""

    def __init__(self, base: str) -> None:
        self.is_whole = True
        self._base = urls.parse(base)
        self._schemes = (*_SCHEMES, "file:") if base.startswith("file:") else _SCHEMES
        self._room = MAX_LINK_CHARACTERS
        self._known: dict[str, str] = {}

    def of(self, reference: str | None) -> str:
        """Empty if it is malformed, or could run a script."""
        if reference is None:
            return ""
        if self._room < 0:
            self.is_whole = False
            return ""
        page, hash_sign, fragment = reference.partition("#")
        if hash_sign and _PLAIN_FRAGMENT.fullmatch(fragment):  # Most links of a manual have one.
            url = (url := self._resolved(f"{page}#")) and url + fragment
        else:
            url = self._resolved(reference)
        self._room -= len(url)
        return url

    def _resolved(self, reference: str) -> str:
        if (url := self._known.get(reference)) is None:
            url = self._known[reference] = self._resolve(reference)
        return url

    def _resolve(self, reference: str) -> str:
        try:
            url: str = (self._base + reference).href if self._base else ""
        except (ValueError, TypeError):
            return ""
        return _UNSAFE.sub(_escaped, url) if url.startswith(self._schemes) else ""


def _escaped(character: re.Match[str]) -> str:
    return f"%{ord(character[0]):02X}"


def _mend_image(image: Element, addresses: _Addresses) -> None:
    reference = _source_of(image)
    if reference is None and (picture := image.closest("picture")):
        reference = next(filter(None, map(_source_of, picture.find_all("source"))), None)
    address, alt = addresses.of(reference), " ".join((image.attr("alt") or "").split())
    if address or alt:
        image.replace_with(Element("img", {"src": address, "alt": alt}))
    else:
        image.extract()


def _source_of(image: Element) -> str | None:
    for name in _IMAGE_SOURCES:
        # A shop may leave a pattern there, such as `photo_{width}.jpg`.
        if (value := image.attr(name)) and not (value.startswith("data:") or "{" in value):
            return value.strip().partition(" ")[0].rstrip(",") if "srcset" in name else value
    return None


def _move_into_card(link: Element) -> None:
    """A Markdown link holds one line. One around a heading and a teaser moves to the heading."""
    link.tag = "div"
    line = link.select_one("h1, h2, h3, h4, h5, h6") or link.select_one("p, li, td")
    if line and not line.select_one(f"a, {_SECTIONS}") and not is_empty(line):
        line.wrap_children(Element("a", {"href": link.attr("href")}))


def _move_out_of_code(link: Element) -> None:
    """Code in a link can be written, and a link in code cannot."""
    code, is_alone = parent_of(link), link.previous_sibling is None and link.next_sibling is None
    if code and is_alone and not code.closest("pre"):
        code.unwrap()
        link.wrap_children(Element("code"))
