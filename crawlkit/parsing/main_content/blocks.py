"""Divides a page into the blocks that are kept or dropped as one, and measures their text."""

from collections.abc import Sequence

from turbohtml import Element, Node, Text

from crawlkit.parsing.main_content.boilerplate import Names
from crawlkit.parsing.main_content.kinds import ASIDES, BOILERPLATE, NO_KINDS, Kinds, kinds_of
from crawlkit.parsing.main_content.nodes import ancestors_of, link_size, size_of

LAYOUT = frozenset(
    ["div", "section", "article", "main", "aside", "header", "footer", "nav", "form", "center"]
)
HEADINGS = frozenset(["h1", "h2", "h3", "h4", "h5", "h6"])
_BLOCKS = LAYOUT | {
    "ul",
    "ol",
    "dl",
    "table",
    "tbody",
    "tr",
    "td",
    "li",
    "dialog",
    "details",
    "button",
}
_LINES = HEADINGS | {"p"}
_RUNNING_TEXT = _LINES | {"pre", "blockquote", "figure"}
_UNREAD = frozenset(["nav", "footer"])
_PARTS = "div, td, ul, nav, aside, footer, article, section"
_TELLING = frozenset(["thread", "sidebar", "price", "comments"])
_ORDINARY = frozenset(["text", "content", "story"])

_MAX_DEPTH = 60
"""Deeper blocks are not divided, so no text is read more often than this."""
_LABEL = 30
"""So many letters of each line may be a mere label, and do not count as prose."""
_SMALLEST_DIVIDED = 100
_LONGEST_LINE = 300
_LONGEST_DATA_CELL = 150


class Block:
    """An element and the amount of text in it, in letters.

    Its own text is what lies in none of its children. Prose is the text that is neither a link nor
    a label; little of it counts for the parent if the block is named as an aside. A run is the
    prose of paragraphs that stand side by side, and `lead` is the child with the longest one.
    """

    __slots__ = (
        "children",
        "element",
        "kinds",
        "lead",
        "links",
        "offset",
        "outer",
        "own",
        "own_links",
        "own_prose",
        "prose",
        "run",
        "size",
    )

    def __init__(self, element: Element, kinds: Kinds, own: int, links: int, lines: int) -> None:
        self.element = element
        self.outer = element  # The outermost wrapper that holds no other text.
        self.kinds = kinds
        self.children: Sequence[Block] = ()
        self.offset = 0  # How much of its parent's own text comes before it.
        self.lead: Block | None = None
        self.size = self.own = own
        self.links = self.own_links = links
        prose = own - 2 * links - _LABEL * lines
        self.prose = self.own_prose = self.run = prose if prose > 0 else 0

    def wrapped_in(self, wrapper: Element, kinds: Kinds) -> "Block":
        """A wrapper that has no other text makes no block, and only adds its kinds."""
        self.outer = wrapper
        if kinds:
            self.kinds |= kinds
        return self


class Divider:
    """Makes the blocks of one page.

    `landmarks` hold its headline or its `main` element, and are content whatever their names.
    `units` are never divided, and `content_kinds` are no asides on this page.
    """

    def __init__(
        self,
        body: Element,
        names: Names,
        landmarks: set[Node],
        units: set[Node],
        content_kinds: Kinds,
    ) -> None:
        self.boilerplate: list[Element] = []
        """What the site puts on every page. It is left out unmeasured."""
        self.pictures: set[Node] = set()
        """Images that open larger. Their few words are not measured, so they stay as images do."""
        self.sidebars: list[Element] = []
        self.posts = 0
        """The number of blocks that are named as parts of a forum."""
        self.comments = 0
        """The prose of the blocks that are named as comments."""
        self.has_price = False
        self._landmarks = landmarks
        self._names = names
        self._units = units
        self._asides = ASIDES - content_kinds
        # These are divided unread, which spares reading their text once for each level.
        self._holders = ancestors_of(body.iter_elements("p")) | landmarks
        self.top = self._divided(body, NO_KINDS, 0) or Block(body, NO_KINDS, 0, 0, 0)

    def _block(self, element: Element, tag: str, depth: int) -> Block | None:
        """Returns nothing for boilerplate, and for what has no text to be judged by."""
        text = None if element in self._holders or tag in _UNREAD else element.text.strip()
        if text == "":
            return None
        kinds = kinds_of(element, tag)
        if element in self._landmarks:
            kinds -= ASIDES
        elif kinds and not kinds.isdisjoint(self._names.doubtful):
            kinds = self._names.checked(element, kinds)
            if not kinds.isdisjoint(BOILERPLATE):
                self.boilerplate.append(element)
                return None
            if "picture" in kinds:
                self.pictures.add(element)
                return None
        if depth < _MAX_DEPTH and self._has_parts(element, tag, text):
            return self._divided(element, kinds, depth)
        size = size_of(text or element.text)
        return Block(element, kinds, size, link_size(element), 1) if size else None

    def _has_parts(self, element: Element, tag: str, text: str | None) -> bool:
        """`text` is None if it has not been read, and then the element counts as large."""
        if text:
            if not element.select_one(_PARTS) or _is_small(text):
                return False
        elif element in self._landmarks:
            return True
        if element in self._units or tag in ("details", "button"):
            return False
        return tag in LAYOUT or not _is_list_or_data(element, tag)

    def _divided(self, element: Element, kinds: Kinds, depth: int) -> Block | None:
        """Sorts what is in an element into its own text and its children."""
        own = links = paragraphs = 0
        children = []
        for node in element:
            if type(node) is not Element:
                if type(node) is Text and not (text := node.data).isspace():
                    own += size_of(text)
                continue
            child = None
            if (tag := node.tag) in _BLOCKS or (
                tag not in _RUNNING_TEXT and (node in self._holders or node.select_one("div"))
            ):
                child = self._block(node, tag, depth + 1)
            elif text := node.text.strip():
                size, linked = size_of(text), link_size(node)
                if size < _LONGEST_LINE and tag in _LINES and _stands_apart(node, size, linked):
                    child = Block(node, kinds_of(node, tag), size, linked, 1)
                else:
                    own += size
                    links += linked
                    paragraphs += tag == "p"
            if child:
                child.offset = own
                children.append(child)
        if not own and len(children) < 2:
            return children[0].wrapped_in(element, kinds) if children else None
        block = Block(element, kinds, own, links, paragraphs or 1)
        if children:
            self._adopt(block, children)
        return block

    def _adopt(self, block: Block, children: list[Block]) -> None:
        block.children = children
        longest = 0
        for child in children:
            kinds = child.kinds
            if kinds and not kinds.isdisjoint(_TELLING):
                self._take_note(child)
            if kinds and not kinds.isdisjoint(self._asides):
                discount = 100 if "comments" in kinds else 10
                child.prose //= discount
                child.run //= discount
            elif 2 * child.own_prose > child.prose:
                block.run += child.own_prose
            block.size += child.size
            block.links += child.links
            block.prose += child.prose
            if child.run > longest:
                block.lead, longest = child, child.run
        # A child that has nearly all of the run is where the run lies.
        if 10 * longest > 9 * block.run:
            block.run = longest
        else:
            block.lead = None

    def _take_note(self, block: Block) -> None:
        """Counts what tells the type of the page."""
        if "thread" in block.kinds and block.prose > _LABEL and 4 * block.links < block.size:
            self.posts += 1
        if "sidebar" in block.kinds:
            self.sidebars.append(block.element)
        if "price" in block.kinds:
            self.has_price = True
        if "comments" in block.kinds:
            self.comments += block.prose


def _is_small(text: str) -> bool:
    """The start of a long text is enough to tell, unless it is mostly indentation."""
    start = text[: 4 * _SMALLEST_DIVIDED]
    return size_of(start) < _SMALLEST_DIVIDED and (
        len(start) == len(text) or size_of(text) < _SMALLEST_DIVIDED
    )


def _stands_apart(line: Element, size: int, links: int) -> bool:
    """Whether a short paragraph or heading is judged by itself, and not with those around it."""
    if 2 * links > size and not _is_sentence(line):
        return True
    return bool(line.attr("class") and kinds_of(line, "p") - _ORDINARY)


def _is_sentence(line: Element) -> bool:
    """Whether a line's links are part of a sentence. After "Read more:" they are not."""
    plain = "".join(node.data for node in line if type(node) is Text).strip()
    return ":" not in plain and any(map(str.isalpha, plain))


def _is_list_or_data(element: Element, tag: str) -> bool:
    """Such lists and tables keep all their items. Others only lay the page out."""
    if tag == "table" and not element.select_one("table"):
        cells = element.select("td")
        return bool(element.select_one("th")) or size_of(element.text) < _LONGEST_DATA_CELL * len(
            cells
        )
    return tag == "dl" or (tag in ("ul", "ol") and not element.select_one("div, article"))
