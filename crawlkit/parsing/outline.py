"""What HTML says, from the tree that a browser would build. URLs are still as it spells them."""

from collections.abc import Iterable

from turbohtml import Document, Element, Text
from turbohtml.clean import strip_comments_node

from crawlkit.parsing.links import MAX_ANCHOR
from crawlkit.parsing.markup import BLOCKS, parts, tree_of
from crawlkit.parsing.text import exceeds, label, tidy

MAX_HEADINGS, MAX_HEADING = 250_000, 2000
# A tree repeats an unclosed link in each block, and nested elements share one text.
_CHARACTERS_TO_COPY = 64_000_000

_LEVELS = {f"h{level}": level for level in range(1, 7)}
_EMBEDS = {"area": "href", "frame": "src", "iframe": "src"}
_NOT_TEXT = ("script", "style")
_FALLBACKS = ("noscript", "noframes", "noembed", "iframe")
_DESCRIBING = ("meta", "link", "title", "base")
_RARE = (*_EMBEDS, *_NOT_TEXT, *_FALLBACKS, *_DESCRIBING, "template")
# The last part says it all. The names before it are only found sooner.
_INLINE = f"span, code, path, em, i, b, :not(a, {BLOCKS}, title, template, html)"


class Outline:
    def __init__(self, html: str, *, fragments: bool = False) -> None:
        """Most links differ only in their fragment. Dropping it here spares the resolving."""
        self.anchors: dict[str, str] = {}
        """Each reference of a link or frame, with its first anchor text."""
        self.followed: set[str] = set()
        """The references that occur without `rel=nofollow`."""
        self.surplus = 0
        """How many links were beyond the limit, and not looked at."""
        self.headings: list[tuple[int, str]] = []
        self.has_cut_headings = False
        self.title: str | None = None
        self.canonical: str | None = None
        self.metas: list[tuple[str, str]] = []
        """The name, in lower case, and the content of each meta tag."""
        self.navigation: list[str] = []
        """The base and meta refresh tags, as HTML."""
        self._settled: set[str] = set()  # References of which a further link can tell no more.
        self._fragments = fragments
        self._room = _CHARACTERS_TO_COPY
        self.text = tidy(" ".join(map(self._read, parts(html))))

    def _read(self, html: str, *, scripting: bool = True, inert: bool = False) -> str:
        """Notes what is in `html`, and returns its text. Of `inert` HTML only the links count."""
        tree = tree_of(html, scripting=scripting)
        rare = [(it.tag, it) for it in tree.iter_elements(_RARE)]
        in_templates = _in_templates(rare)
        for tag, element in () if inert else rare:
            if tag in _DESCRIBING and not (in_templates and element in in_templates):
                self._note(tag, element, scripting=scripting)
        noscript, unseen = _take_fallbacks(rare, in_templates) if scripting else ("", "")
        _remove(rare, _NOT_TEXT)
        strip_comments_node(tree)

        # Without its inline tags, each run of text is one node, and <b>W</b>ord is one word.
        tree.strip_tags(_INLINE)
        self._note_links(tree.iter_elements("a"), "href")
        for tag, element in rare:
            if tag in _EMBEDS:
                self._note_links([element], _EMBEDS[tag])
        _remove(rare, ("title", "template"))  # Not sooner: an icon's title is its link's text.
        if root := tree.strip_tags("a").root:
            root.normalize()

        # No reader sees their text, but their links count. A noscript also speaks for its page.
        if noscript:
            self._read(noscript, scripting=False)
        if unseen:
            self._read(unseen, scripting=False, inert=True)
        if scripting:
            self._note_headings(tree)
        return " ".join(tree.stripped_strings)

    def _note(self, tag: str, element: Element, *, scripting: bool) -> None:
        navigates = tag == "base" and _is_html(element)
        if tag == "meta":
            if (name := element.attr("name")) and (content := element.attr("content")):
                self.metas.append((name.lower(), content))
            navigates = (element.attr("http-equiv") or "").lower() == "refresh"
        elif tag == "link" and self.canonical is None and _has_rel(element, "canonical"):
            self.canonical = element.attr("href") if _is_html(element) else None
        elif tag == "title" and self.title is None and _is_html(element):
            self.title = element.text
        if navigates and scripting:  # In a noscript, a refresh leads to "Please enable JavaScript".
            self.navigation.append(element.html)

    def _note_links(self, elements: Iterable[Element], attribute: str) -> None:
        anchors, followed, settled = self.anchors, self.followed, self._settled
        room, fragments = self._room, self._fragments
        for element in elements:
            if room < 0:
                self.surplus += 1
            elif (href := element.attr(attribute)) is not None:
                room -= len(href)
                reference = href if fragments else href.partition("#")[0]
                if reference in settled:
                    continue
                if not (anchor := anchors.get(reference)):
                    room -= len(text := _text_of(element))
                    anchor = anchors[reference] = text[: 8 * MAX_ANCHOR]
                if reference not in followed:
                    room -= len(rel := element.attr("rel") or "")
                    if rel and _has_rel(element, "nofollow"):
                        continue
                    followed.add(reference)
                if anchor:
                    settled.add(reference)
        self._room = room

    def _note_headings(self, tree: Document) -> None:
        for element in tree.iter_elements(tuple(_LEVELS)):
            if len(self.headings) == MAX_HEADINGS or self._room < 0:
                self.has_cut_headings = True
                return
            self._room -= len(text := _text_of(element))
            if len(text) > MAX_HEADING:
                self.has_cut_headings |= exceeds(text, MAX_HEADING)
            heading = label(text, MAX_HEADING)
            if heading := heading.rstrip("¶ "):  # That sign links to it.
                self.headings.append((_LEVELS[element.tag], heading))


def _text_of(element: Element) -> str:
    if len(element) == 1 and type(element[0]) is Text:  # Nearly always, and much quicker.
        return element.text.strip()
    element.normalize()
    return " ".join(element.stripped_strings)


def _in_templates(elements: list[tuple[str, Element]]) -> set[Element]:
    """Those of the elements that are only part of a pattern for scripts."""
    inside: set[Element] = set()
    for tag, element in elements:
        if tag == "template" and element not in inside:
            inside.update(element.iter_elements(_RARE))
    return inside


def _take_fallbacks(
    elements: list[tuple[str, Element]], in_templates: set[Element]
) -> tuple[str, str]:
    """Empties the elements that hold unparsed HTML for lesser browsers, and returns that.

    First comes what a browser without scripts would use, and then what no browser does.
    """
    noscript: list[str] = []
    unseen: list[str] = []
    for tag, element in elements:
        # In SVG they nest and their text is unescaped, so a small page could yield a huge one.
        if tag in _FALLBACKS and _is_html(element) and (source := element.text):
            is_used = tag == "noscript" and element not in in_templates
            (noscript if is_used else unseen).append(source)
            element.clear()
    # One that is left open would hide all that follow.
    return "</iframe>".join(noscript), "</iframe>".join(unseen)


def _remove(elements: list[tuple[str, Element]], tags: tuple[str, ...]) -> None:
    for tag, element in elements:
        if tag in tags:
            element.extract()


def _is_html(element: Element) -> bool:
    """SVG and MathML have elements of the same names."""
    return element.namespace.value == "html"


def _has_rel(element: Element, word: str) -> bool:
    return word in (element.attr("rel") or "").lower().split()
