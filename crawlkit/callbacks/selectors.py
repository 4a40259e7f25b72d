"""parsel's `css` and `xpath`, on the tree that the crawl has built already.

What that tree cannot answer as parsel would is left to parsel itself: XML, JSON, a page whose
tables a browser rearranges, and rare kinds of XPath.
"""

import functools
import re
from collections.abc import Mapping
from typing import Any, Self, SupportsIndex, overload

import turbohtml
from turbohtml import Element

from crawlkit.extraction.body import AS_SENT, PageBody
from crawlkit.extraction.css import Css
from crawlkit.extraction.xpaths import XPath
from topology.settings import ConfigError

_COMPILED_QUERIES = 1000
_CHANGED_BY_BROWSERS = "table, noscript, template"


class Selector:
    """An element, a text or a number that a query has found."""

    __slots__ = ("_copy", "root")

    def __init__(self, root: Any, copy: "_ParselCopy") -> None:
        self.root, self._copy = root, copy

    def css(self, query: str) -> "SelectorList":
        css, xpath = _css(query)
        root = self.root
        if css and css.native and isinstance(root, Element) and root == self._copy.root:
            return self._list(css.native.all(root.parent or root))
        return self._run(xpath) if xpath else self._copy.of(root).css(query)

    def xpath(
        self, query: str, namespaces: Mapping[str, str] | None = None, **variables: Any
    ) -> "SelectorList":
        if not (namespaces or variables) and (xpath := _xpath(query)):
            return self._run(xpath)
        found: SelectorList = self._copy.of(self.root).xpath(query, namespaces, **variables)
        return found

    def jmespath(self, query: str) -> "SelectorList":
        """Search the JSON that this text, or the text of this element, holds."""
        import parsel

        text = self.root.text if isinstance(self.root, Element) else self.get()
        found: Any = parsel.Selector(text).jmespath(query)
        return SelectorList(found)

    def get(self) -> str:
        """The text, or an element's markup."""
        root = self.root
        if isinstance(root, turbohtml.Node):
            return root.serialize(AS_SENT)
        return str(int(root) if isinstance(root, bool) else root)

    def getall(self) -> list[str]:
        return [self.get()]

    extract = get

    def re(self, regex: str | re.Pattern[str], replace_entities: bool = True) -> list[str]:
        from parsel.utils import extract_regex

        return extract_regex(regex, self.get(), replace_entities)

    def re_first(self, regex: Any, default: Any = None, replace_entities: bool = True) -> Any:
        return next(iter(self.re(regex, replace_entities)), default)

    @property
    def attrib(self) -> dict[str, str]:
        root = self.root
        names = root.attrs if isinstance(root, Element) else ()
        return {name: root.attr(name) or "" for name in names}

    def drop(self) -> None:
        """Take the element out of the page."""
        if not isinstance(self.root, turbohtml.Node):
            raise ValueError("only an element can be dropped. Select it without ::text or @name")
        parent = self.root.parent
        self.root.extract()
        if isinstance(parent, Element):
            parent.normalize()
        self._copy.forget()

    def __bool__(self) -> bool:
        return bool(self.get())

    def __str__(self) -> str:
        return self.get()

    def __repr__(self) -> str:
        text = self.get()
        return f"<Selector {text if len(text) <= 40 else text[:37] + '...'!r}>"

    def _run(self, xpath: XPath) -> "SelectorList":
        return self._list(xpath(self.root) if isinstance(self.root, Element) else ())

    def _list(self, found: Any) -> "SelectorList":
        return SelectorList(
            Selector(node, self._copy) for node in found if type(node) is not turbohtml.Document
        )


class SelectorList(list[Selector]):
    """All that a query has found. A further query runs on each."""

    @overload
    def __getitem__(self, at: SupportsIndex) -> Selector: ...
    @overload
    def __getitem__(self, at: slice) -> Self: ...
    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return type(self)(found) if isinstance(at, slice) else found

    def css(self, query: str) -> Self:
        return type(self)(found for member in self for found in member.css(query))

    def xpath(
        self, query: str, namespaces: Mapping[str, str] | None = None, **variables: Any
    ) -> Self:
        return type(self)(
            found for member in self for found in member.xpath(query, namespaces, **variables)
        )

    def jmespath(self, query: str) -> Self:
        return type(self)(found for member in self for found in member.jmespath(query))

    def get(self, default: Any = None) -> Any:
        return self[0].get() if self else default

    def getall(self) -> list[str]:
        return [member.get() for member in self]

    extract_first, extract = get, getall

    def re(self, regex: str | re.Pattern[str], replace_entities: bool = True) -> list[str]:
        return [text for member in self for text in member.re(regex, replace_entities)]

    def re_first(self, regex: Any, default: Any = None, replace_entities: bool = True) -> Any:
        return next(iter(self.re(regex, replace_entities)), default)

    @property
    def attrib(self) -> dict[str, str]:
        return self[0].attrib if self else {}

    def drop(self) -> None:
        for member in self:
            member.drop()


def selector_of(body: PageBody) -> Selector:
    """The whole page, as it was sent."""
    html = body.html
    if html and not body.needs_lxml:
        tree: turbohtml.Document | None = html.tree
        if html.tree.select_one(_CHANGED_BY_BROWSERS):
            is_changed = html.implied_elements or html.noscripts or html.templates
            tree = None if html.emptied else html.undone(False) if is_changed else tree
        if tree and tree.root:
            return Selector(tree.root, _ParselCopy(tree.root))
    import parsel

    kind = body.kind if body.kind in ("html", "xml") else None
    whole: Any = parsel.Selector(body.source, type=kind)
    return whole  # type: ignore[no-any-return]


class _ParselCopy:
    """The same page in parsel, which is built for the first query that needs it."""

    def __init__(self, root: Element) -> None:
        self.root = root

    def of(self, node: Any) -> Any:
        if isinstance(node, Element) and node in self._twins:
            return self._twins[node]
        import parsel

        return parsel.Selector(root=Selector(node, self).get())

    def forget(self) -> None:
        vars(self).pop("_twins", None)

    @functools.cached_property
    def _twins(self) -> dict[Element, Any]:
        """An element's twin has its name, and as many of that name before it."""
        import parsel

        page = parsel.Selector(self.root.serialize(AS_SENT), type="html")
        by_tag = functools.cache(page.root.iter)
        elements = self.root, *self.root.select("*")
        pairs = ((element, next(by_tag(element.tag.lower()), None)) for element in elements)
        return {
            element: parsel.Selector(root=twin, type="html")
            for element, twin in pairs
            if twin is not None
        }


@functools.lru_cache(maxsize=_COMPILED_QUERIES)
def _css(query: str) -> tuple[Css | None, XPath | None]:
    try:
        css = Css(query)
    except ConfigError:
        return None, None
    return css, _xpath(css.xpath)


@functools.lru_cache(maxsize=_COMPILED_QUERIES)
def _xpath(query: str) -> XPath | None:
    """None if parsel must run it, or say what is wrong with it."""
    try:
        xpath = XPath(query)
    except ConfigError:
        return None
    return xpath if xpath.syntax else None
