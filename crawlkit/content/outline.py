"""What HTML says, from the tree that a browser would build. URLs are still as it spells them."""

from collections.abc import Iterable

from turbohtml import Document, Element
from turbohtml.clean import strip_comments_node

from crawlkit.content.links import MAX_ANCHOR
from crawlkit.content.markup import BLOCKS, parts, tree_of
from crawlkit.content.text import label, tidy

MAX_HEADINGS, MAX_HEADING = 1000, 300
# A tree repeats an unclosed link in each block, and nested elements share one text.
_CHARACTERS_TO_COPY = 64_000_000

_LEVELS = {f"h{level}": level for level in range(1, 7)}
_EMBEDS = {"area": "href", "frame": "src", "iframe": "src"}
_NOT_TEXT = ("script", "style")
_FALLBACKS = ("noscript", "noframes", "noembed", "iframe")
_RARE = (*_EMBEDS, *_NOT_TEXT, *_FALLBACKS, "title", "template", "meta", "link", "base")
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
        self.title: str | None = None
        self.canonical: str | None = None
        self.metas: list[tuple[str, str]] = []
        """The name, in lower case, and the content of each meta tag."""
        self.navigates = False
        """Whether there may be a base URL or a meta refresh."""
        self._fragments = fragments
        self._room = _CHARACTERS_TO_COPY
        self.text = tidy(" ".join(map(self._read, parts(html))))

    def _read(self, html: str, *, scripting: bool = True) -> str:
        """Notes what is in `html`, and returns its text."""
        tree = tree_of(html, scripting=scripting)
        rare = [(it.tag, it) for it in tree.iter_elements(_RARE)]
        for tag, element in rare:
            self._note(tag, element)
        fallback = scripting and _take_fallbacks(rare)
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

        if fallback:
            self._read(fallback, scripting=False)  # No reader sees its text, but its links count.
        if scripting:
            self._note_headings(tree)
        return " ".join(tree.stripped_strings)

    def _note(self, tag: str, element: Element) -> None:
        if tag == "meta":
            if (name := element.attr("name")) and (content := element.attr("content")):
                self.metas.append((name.lower(), content))
            self.navigates |= (element.attr("http-equiv") or "").lower() == "refresh"
        elif tag == "link" and self.canonical is None and _has_rel(element, "canonical"):
            self.canonical = element.attr("href")
        elif tag == "title" and self.title is None and element.namespace.value == "html":
            self.title = element.text
        elif tag == "base":
            self.navigates = True

    def _note_links(self, elements: Iterable[Element], attribute: str) -> None:
        anchors, followed = self.anchors, self.followed
        for element in elements:
            if self._room < 0:
                self.surplus += 1
            elif (href := element.attr(attribute)) is not None:
                self._room -= len(href)
                reference = href if self._fragments else href.partition("#")[0]
                if not anchors.get(reference):
                    anchors[reference] = self._start_of(element, MAX_ANCHOR)
                if reference not in followed:
                    self._room -= len(rel := element.attr("rel") or "")
                    if not (rel and _has_rel(element, "nofollow")):
                        followed.add(reference)

    def _note_headings(self, tree: Document) -> None:
        for element in tree.iter_elements(tuple(_LEVELS)):
            if len(self.headings) == MAX_HEADINGS or self._room < 0:
                return
            heading = label(self._start_of(element, MAX_HEADING), MAX_HEADING)
            if heading := heading.rstrip("¶ "):  # That sign links to it.
                self.headings.append((_LEVELS[element.tag], heading))

    def _start_of(self, element: Element, length: int) -> str:
        """Enough of its text for a label of that length."""
        element.normalize()
        text = " ".join(element.stripped_strings)
        self._room -= len(text)
        return text[: 8 * length]


def _take_fallbacks(elements: list[tuple[str, Element]]) -> str:
    """Empties the elements that hold unparsed HTML for lesser browsers, and returns that."""
    sources = []
    for tag, element in elements:
        # In SVG they nest and their text is unescaped, so a small page could yield a huge one.
        if tag in _FALLBACKS and element.namespace.value == "html" and (source := element.text):
            sources.append(source)
            element.clear()
    return "</iframe>".join(sources)  # One that is left open would hide all that follow.


def _remove(elements: list[tuple[str, Element]], tags: tuple[str, ...]) -> None:
    for tag, element in elements:
        if tag in tags:
            element.extract()


def _has_rel(element: Element, word: str) -> bool:
    return word in (element.attr("rel") or "").lower().split()
