"""HTML as CommonMark, with GitHub's tables. No text of the page can become markup.

The library writes it. The modules here first rewrite the few elements that it would get wrong, or
would keep as HTML.
"""

import re

from turbohtml import Element, Markdown, Text

from crawlkit.parsing.markdown import blocks, emphasis, links, tables
from crawlkit.parsing.text import INVISIBLE_CHARACTERS
from crawlkit.parsing.visible import formulas

# A reader without formulas takes TeX for Markdown. It must find no tag, link or cell in it.
_IN_TEX = {"<": "\\lt ", "![": "! [", "](": "] (", "`": "'"}
_IN_TEX_IN_TABLE = _IN_TEX | {"\\|": "\\Vert ", "|": "\\vert "}
_TEX_SOURCE = re.compile(r"\\\((.*)\\\)|\\\[(.*)\\\]", re.DOTALL)
_SPACE_LIKE = map(chr, [*range(9), 0x0B, *range(0x0E, 0x20), 0x85, 0xA0, 0x2028, 0x2029])
_REPLACEMENTS = dict.fromkeys(_SPACE_LIKE, " ") | dict.fromkeys(INVISIBLE_CHARACTERS, "")
# Inside a word it means nothing, and a search for `max_size` should find it.
_UNDERSCORE_IN_WORD = re.compile(r"\\_(?<=[^\W_]\\_)(?=[^\W_])")


def to_markdown(root: Element, base: str) -> tuple[str, bool]:
    """The second value is false if addresses of links had to be left out.

    It changes the elements in `root`, but none of their words.
    """
    if root.tag in ("thead", "tbody", "tfoot", "tr"):
        root = root.wrap(Element("table"))
    if root.tag not in ("body", "div"):  # The steps below only look inside the root.
        root = root.wrap(Element("div"))
    text = root.text
    _replace_characters(root, [odd for odd in _REPLACEMENTS if odd in text])
    if "\\(" in text or "\\[" in text:
        _mark_tex_sources(root)
    has_escaped_underscore = "\\_" in text
    del text
    is_whole = links.mend(root, base)
    blocks.mend(root)
    tables.mend(root)
    markdown = emphasis.without_tags(root.to_markdown(_OPTIONS))
    if not has_escaped_underscore:  # Else some could be in code, where they must stay.
        markdown = _UNDERSCORE_IN_WORD.sub("_", markdown)
    return markdown, is_whole


def _mark_tex_sources(root: Element) -> None:
    """Sphinx, Pandoc and MkDocs leave TeX in the page for a script to draw."""
    for element in root.select(".math, .arithmatex"):
        if source := _TEX_SOURCE.fullmatch(element.text.strip()):
            element.clear()
            element.append(formulas.formula_of(source[1] or source[2] or "", source[1] is None))


def _tex(formula: Element, _markdown: str) -> str:
    tex = formula.text
    for markup, harmless in (_IN_TEX_IN_TABLE if formula.closest("table") else _IN_TEX).items():
        tex = tex.replace(markup, harmless)
    return tex.replace(" $", "$")


_OPTIONS = Markdown(
    links=Markdown.Links(autolink=False),
    tables=Markdown.Tables(header="detect", cell_blocks="text"),
    document=Markdown.Document(line_break="backslash"),
    converters={formulas.TAG: _tex},
)


def _replace_characters(root: Element, characters: list[str]) -> None:
    for node in root.descendants if characters else ():
        if type(node) is Text:
            for character in characters:
                if character in node.data:
                    node.data = node.data.replace(character, _REPLACEMENTS[character])
