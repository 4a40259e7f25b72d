"""Writes each formula once, as TeX between dollar signs.

KaTeX, MathJax and MediaWiki each put a formula on the page two or three times: as MathML, as its
TeX source, and as glyphs or an image.
"""

import re

from turbohtml import Element, Text

from crawlkit.parsing.text import tidy
from crawlkit.parsing.visible import hidden

TAG = "x-formula"
"""The element that takes the place of a formula."""

_WRAPPERS = ".katex, mjx-container, .mwe-math-element, .MathJax, .MathJax_CHTML, .MathJax_SVG"
_MATHJAX_2_OUTPUT = (
    ".MathJax_Preview, .MathJax_Display, .MathJax, .MathJax_CHTML, .MathJax_SVG, .MJXc-display"
)
_LAYOUTS = {
    ("msup", 2): "{{{0}}}^{{{1}}}",
    ("msub", 2): "{{{0}}}_{{{1}}}",
    ("msubsup", 3): "{{{0}}}_{{{1}}}^{{{2}}}",
    ("mover", 2): "\\overset{{{1}}}{{{0}}}",
    ("munder", 2): "\\underset{{{1}}}{{{0}}}",
    ("munderover", 3): "{{{0}}}_{{{1}}}^{{{2}}}",
    ("mfrac", 2): "\\frac{{{0}}}{{{1}}}",
    ("mroot", 2): "\\sqrt[{1}]{{{0}}}",
}
_COMMENT = re.compile(r"(?<!\\)%.*+\n")
_MAX_DEPTH = 50


def write_as_tex(root: Element, maths: list[Element], scripts: list[Element]) -> None:
    """MathJax 2 keeps its source in scripts, and all the others in MathML."""
    sources = [script for script in scripts if (script.attr("type") or "").startswith("math/tex")]
    for script in sources:
        script.insert_before(formula_of(script.text, "display" in (script.attr("type") or "")))
    if sources:
        root.remove(_MATHJAX_2_OUTPUT)
    nested: set[Element] = set()
    for math in maths:
        if math not in nested:
            nested.update(math.iter_elements("math"))
            formula = formula_of(_tex(math), math.attr("display") == "block")
            shown = math.closest(_WRAPPERS) or math
            if shown.parent is None:  # An extractor has selected it.
                shown.wrap_children(Element(hidden.TAG))
                shown.append(formula)
            else:
                shown.wrap(Element(hidden.TAG)).insert_before(formula)


def formula_of(tex: str, is_display: bool) -> Element:
    fence, tex = "$$" if is_display else "$", tidy(_COMMENT.sub("", tex))
    formula = Element(TAG, children=[Text(tex and f"{fence}{tex}{fence}")])
    return Element("div", children=[formula]) if is_display else formula


def _tex(math: Element) -> str:
    source = math.select_one('annotation[encoding*="tex" i]:not([encoding^="text/"])')
    return source.text if source else math.attr("alttext") or _from_mathml(math, _MAX_DEPTH)


def _from_mathml(element: Element, depth: int) -> str:
    children = [child for child in element if isinstance(child, Element)]
    if element.tag.startswith("annotation") or element.tag == "mphantom":
        return ""
    if element.tag == "mtext":
        return f"\\text{{{element.text}}}"
    if not (children and depth):
        return element.text.strip()
    pieces = [_from_mathml(child, depth - 1) for child in children]
    if layout := _LAYOUTS.get((element.tag, len(pieces))):
        if layout.startswith("{{{0}}}") and len(pieces[0]) == 1:
            layout = layout.replace("{{{0}}}", "{0}")
        return layout.format(*pieces)
    match element.tag:
        case "msqrt":
            return f"\\sqrt{{{''.join(pieces)}}}"
        case "mfenced":
            return f"{element.attr('open', '(')}{','.join(pieces)}{element.attr('close', ')')}"
        case "mtable":
            return "\\begin{matrix}" + " \\\\ ".join(pieces) + "\\end{matrix}"
        case "mtr":
            return " & ".join(pieces)
    return "".join(pieces)
