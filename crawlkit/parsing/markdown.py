"""HTML as CommonMark, with GitHub's tables. No text of the page can become markup."""

import re
from collections.abc import Iterable, Iterator

from selectolax.lexbor import LexborNode

from crawlkit import urls
from crawlkit.parsing.cuts import Part
from crawlkit.parsing.links import MAX_LINK_CHARACTERS

MAX_DEPTH = 100
"""Elements nested deeper are written as plain text."""
MAX_INDENTS = 12
MAX_COLUMNS = 100
"""Of a table with cells that span others, since each span is filled with empty cells."""

_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}
_CONTAINERS = frozenset(
    [
        "p",
        "div",
        "section",
        "article",
        "main",
        "header",
        "footer",
        "aside",
        "address",
        "figure",
        "figcaption",
        "form",
        "fieldset",
        "legend",
        "details",
        "summary",
        "center",
        "dl",
        "dt",
        "dd",
        "li",
        "caption",
        "thead",
        "tbody",
        "tfoot",
        "tr",
        "td",
        "th",
        "body",
        "hgroup",
    ]
)
_BLOCKS = _CONTAINERS | {*_HEADINGS, "pre", "ul", "ol", "menu", "table", "blockquote", "hr"}
_CODE = frozenset(["code", "kbd", "samp", "tt"])
_EMPHASIS = {"em": "*", "i": "*", "strong": "**", "b": "**"}
_SCHEMES = ("http:", "https:", "ftp:", "ftps:", "mailto:")

_SPACE = re.compile(r"[\s\x00-\x1f]+")
# An underscore inside a word, and an ampersand that starts no entity, mean nothing.
_SPECIAL = re.compile(r"[\\`*\[\]<|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w*(?:;|$))")
_PLAIN = re.compile(r"[A-Za-z0-9.,:/%$+-]++(?: [A-Za-z0-9.,:/%$+-]++)*+")
_BLOCK_START = re.compile(r"^(\d{1,9}(?=[.)](?: |$))|(?=[#>+=-]))", re.MULTILINE)
_LANGUAGE = re.compile(r"(?:^|\s)(?:language|lang|highlight)-([\w+#-]{1,30})(?:\s|$)")
_UNSAFE_IN_URL = {ord(it): f"%{ord(it):02X}" for it in " ()<>\\|`\"'"}
# While a line is put together, these stand for a line break and for the ends of a code span.
_BREAK, _CODE_START, _CODE_END = "\x01", "\x02", "\x03"
_CODE_SPAN = re.compile(f"{_CODE_START}([^{_CODE_END}]*){_CODE_END}")
_SPACES = re.compile("  +")
_TO_SPACES = dict.fromkeys([*range(32), 0x85, 0xA0, 0x2028, 0x2029], " ")
_PIECE = 1 << 16


def to_markdown(
    root: LexborNode, base: str, title: str = "", cuts: list[Part] | None = None
) -> str:
    """If it has to leave out the addresses of links, it adds its part to `cuts`."""
    writer = _Writer(base)
    blocks = [_heading("h1", _escaped(title)), *writer.blocks([root], 0)]
    if writer.is_cut and cuts is not None:
        cuts.append(Part.MARKDOWN)
    return "\n\n".join(filter(None, blocks))


class _Writer:
    def __init__(self, base: str) -> None:
        self._base = urls.parse(base)
        self._schemes = (*_SCHEMES, "file:") if base.startswith("file:") else _SCHEMES
        self._link_room = MAX_LINK_CHARACTERS
        self._indents = 0
        self.is_cut = False

    def blocks(self, nodes: Iterable[LexborNode], depth: int) -> Iterator[str]:
        line: list[str] = []
        for node in nodes:
            if depth < MAX_DEPTH and _is_block(node):
                yield from _paragraph(line)
                yield from filter(None, self._block(node, depth + 1))
                line = []
            else:
                line.append(self._inline(node, depth + 1))
        yield from _paragraph(line)

    def _block(self, node: LexborNode, depth: int) -> Iterable[str]:
        tag = node.tag or ""
        if tag in _HEADINGS:
            return [_heading(tag, self._inside(node, depth))]
        if tag == "pre":
            return [_code_block(node)]
        if tag == "hr":
            return ["---"]
        if tag == "table" and (table := self._table(node, depth)):
            return table
        if tag in ("ul", "ol", "menu") and self._indents < MAX_INDENTS:
            return [self._list(node, depth)]
        if tag == "blockquote" and self._indents < MAX_INDENTS:
            quoted = self._nested(_children(node), depth)
            return [quoted and "> " + quoted.replace("\n", "\n> ")]
        return self.blocks(_children(node), depth)

    def _nested(self, nodes: Iterable[LexborNode], depth: int) -> str:
        self._indents += 1
        text = "\n\n".join(self.blocks(nodes, depth))
        self._indents -= 1
        return text

    def _list(self, node: LexborNode, depth: int) -> str:
        start = node.attributes.get("start") or ""
        number = int(start) if re.fullmatch("[0-9]{1,6}", start) else 1
        items = []
        for child in _children(node):
            if text := self._nested([child], depth):
                marker = f"{number}. " if node.tag == "ol" else "- "
                items.append(marker + re.sub("\n(?=.)", "\n" + " " * len(marker), text))
                number += 1
        return "\n".join(items)

    def _table(self, node: LexborNode, depth: int) -> list[str]:
        """Nothing for a table that lays out a page, or whose cells need several lines."""
        if node.css_first("td table, th table, pre, h1, h2, h3, h4"):
            return []
        rows = node.css("tr")
        width = max((sum(1 for _ in _cells(row)) for row in rows), default=0)
        has_spans = node.css_first("[colspan], [rowspan]") is not None
        if width < 2 or (has_spans and width > MAX_COLUMNS):
            return []
        if has_spans:
            lines = list(self._spanned(rows, depth))
        else:
            lines = [[self._cell(cell, depth) for cell in _cells(row)] for row in rows]
        width = max(map(len, lines))
        has_header = any(cell.tag == "th" for cell in _cells(rows[0])) or node.css_first("thead")
        header = lines.pop(0) if has_header else []
        lines[:0] = [header + [""] * (width - len(header)), ["---"] * width]
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines if cells)
        return [*self.blocks(node.css("caption"), depth), table]

    def _spanned(self, rows: list[LexborNode], depth: int) -> Iterator[list[str]]:
        """The texts of each row, with an empty one wherever another cell reaches."""
        covered: dict[int, int] = {}  # By column, the last row that a cell from above reaches.
        for number, row in enumerate(rows):
            cells: list[str] = []
            for cell in _cells(row):
                while covered.get(len(cells), -1) >= number:
                    cells.append("")
                columns = min(_span(cell, "colspan"), max(1, MAX_COLUMNS - len(cells)))
                last_row = number + _span(cell, "rowspan") - 1
                covered |= dict.fromkeys(range(len(cells), len(cells) + columns), last_row)
                cells += [self._cell(cell, depth), *[""] * (columns - 1)]
            yield cells

    def _cell(self, cell: LexborNode, depth: int) -> str:
        # Most cells of a large table are a word or a number, which needs no escaping.
        only = cell.first_child
        if only and only.next is None and _PLAIN.fullmatch(text := only.text_content or ""):
            return text
        return _one_line(self._inside(cell, depth), in_table=True)

    def _inside(self, node: LexborNode, depth: int, within: tuple[str, ...] = ()) -> str:
        return "".join([self._inline(child, depth + 1, within) for child in _children(node)])

    def _inline(self, node: LexborNode, depth: int, within: tuple[str, ...] = ()) -> str:
        """`within` has the markup that is open already, which cannot be nested in itself."""
        if node.is_text_node or (depth > MAX_DEPTH and node.is_element_node):
            return _escaped(node.text())
        tag = node.tag or ""
        if tag == "br":
            return _BREAK
        if tag == "img":
            alt, target = _escaped(node.attributes.get("alt") or ""), self._url(node, "src")
            return f"![{alt}]({target})" if target else alt
        if tag in _CODE and not (node.css_first("a[href]") and "a" not in within):
            return _around(_CODE_START, node.text().translate(_TO_SPACES), _CODE_END)
        if tag == "a" and "a" not in within and (target := self._url(node, "href")):
            # The sign keeps a "!" before the link from making it an image.
            return _around("\0[", self._inside(node, depth, (*within, "a")), f"]({target})")
        if (stars := _EMPHASIS.get(tag)) and stars not in within:
            text = self._inside(node, depth, (*within, stars))
            return _around(stars, text, stars) if any(map(str.isalnum, text)) else text
        text = self._inside(node, depth, within)
        return f" {text} " if tag in _BLOCKS else text

    def _url(self, node: LexborNode, attribute: str) -> str:
        reference = node.attributes.get(attribute)
        if reference is None or self._base is None:
            return ""
        if self._link_room < 0:
            self.is_cut = True
            return ""
        try:
            url = (self._base + reference).href
        except (ValueError, TypeError):
            return ""
        self._link_room -= len(url)
        return url.translate(_UNSAFE_IN_URL) if url.startswith(self._schemes) else ""


def _children(node: LexborNode) -> Iterator[LexborNode]:
    return (it for it in node.iter(include_text=True) if it.is_text_node or it.is_element_node)


def _cells(row: LexborNode) -> Iterator[LexborNode]:
    return (child for child in row.iter() if child.tag in ("td", "th"))


def _is_block(node: LexborNode) -> bool:
    if node.tag in _BLOCKS:
        return True
    if not node.is_element_node or (node.tag == "a" and "href" in node.attributes):
        return False
    # Unknown elements, and inline ones that were never closed, can hold whole sections.
    return any(child.tag in _BLOCKS for child in node.iter())


def _span(cell: LexborNode, attribute: str) -> int:
    value = cell.attributes.get(attribute)
    return int(value) if value and re.fullmatch("[1-9][0-9]{0,3}", value) else 1


def _escaped(text: str) -> str:
    if len(text) > _PIECE:  # A pattern needs 100 bytes for each match.
        return "".join(_escaped(text[at : at + _PIECE]) for at in range(0, len(text), _PIECE))
    return _SPECIAL.sub(r"\\\g<0>", _SPACE.sub(" ", text))


def _around(opening: str, text: str, closing: str) -> str:
    """Markup must touch its text, so spaces move outside."""
    core = text.strip(" " + _BREAK)
    if not core:
        return text
    before, _, after = text.partition(core)
    return f"{before}{opening}{core}{closing}{after}"


def _finished(line: str, *, in_table: bool = False) -> str:
    def code_span(match: re.Match[str]) -> str:
        code = match[1].replace("|", "\\|") if in_table else match[1]
        fence = _fence(code, 1)
        return f"{fence} {code} {fence}" if "`" in code else f"{fence}{code}{fence}"

    line = line.replace(_CODE_END + _CODE_START, "").replace("!\0", "\\!").replace("\0", "")
    return _SPACES.sub(" ", _CODE_SPAN.sub(code_span, line)).strip(" " + _BREAK)


def _one_line(text: str, *, in_table: bool = False) -> str:
    return _finished(text.replace(_BREAK, " "), in_table=in_table)


def _heading(tag: str, inside: str) -> str:
    text = _one_line(inside)
    text = text[:-1] + "\\#" if text.endswith("#") else text
    return text and f"{_HEADINGS[tag]} {text}"


def _paragraph(parts: list[str]) -> Iterator[str]:
    if text := _finished("".join(parts)):
        lines = filter(None, map(str.strip, text.split(_BREAK)))
        yield _BLOCK_START.sub(r"\1\\", "\\\n".join(lines))


def _code_block(node: LexborNode) -> str:
    for line_break in node.css("br"):
        line_break.replace_with("\n")
    code = node.text().replace("\r", "\n").strip("\n").rstrip()
    holders = [node.css_first("code"), node, node.parent, node.parent and node.parent.parent]
    classes = " ".join(it.attributes.get("class") or "" for it in holders if it)
    named = _LANGUAGE.search(classes)
    language = named[1] if named and named[1] not in ("default", "none") else ""
    fence = _fence(code, 3)
    return code and f"{fence}{language}\n{code}\n{fence}"


def _fence(code: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", code)), default=0))
