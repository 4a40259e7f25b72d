"""The places in a page that a `#fragment` can name, and the page's links that name one.

The rules are those of the HTML standard for "the indicated part" of a document. Where only a
script could tell whether a fragment works, it is given the benefit of the doubt.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

import turbohtml

from crawlkit import urls
from crawlkit.parsing.charsets import decoded
from crawlkit.parsing.links import MAX_ANCHOR, Resolve, in_charset
from crawlkit.parsing.text import label
from crawlkit.parsing.tree import parse_tree
from crawlkit.records import Page

_FOR_A_SCRIPT = re.compile(r"^[/!]|[=&?]|\{\{|\$\{")
_QUOTED_NAME = re.compile(r"""["'`]#?([\w.:-]{1,100})(?=\\?["'`])""")
_IGNORED_BY_URLS = str.maketrans("", "", "\t\r\n")
_SHELL_CHARACTERS = 100


@functools.lru_cache(maxsize=4096)
def place_named_by(fragment: str) -> str:
    """The name that the target must have; empty if the fragment works on any page."""
    fragment = fragment.partition(":~:")[0]  # What follows asks for a text, and may fail quietly.
    name = unquote(fragment)
    return "" if name.lower() == "top" or _FOR_A_SCRIPT.search(fragment) else name


class ArchivedHtml:
    """The tree of an archived page."""

    def __init__(self, page: Page) -> None:
        self.url = page.url
        source = decoded(page.url, page.content, page.header("content-type"))
        self._charset = source.charset
        self.tree: turbohtml.Document = parse_tree(source.text, scripting=False)

    def places(self) -> set[str] | None:
        """The names that a fragment may give, or None if a script draws the page."""
        body = self.tree.find("body")
        if not body or (self.tree.find("script") is not None and not _has_text(body)):
            return None
        names = {element.attr("id") or "" for element in self.tree.select("[id]")}
        names.update(element.attr("name") or "" for element in self.tree.select("a[name]"))
        names.update([unquote(name) for name in names if "%" in name])
        # Code hosts prefix the ids in their users' text, and scroll to them by script.
        names.update([name[13:] for name in names if name.startswith("user-content-")])
        return names

    def quoted_in_scripts(self, names: Iterable[str]) -> set[str]:
        """Those of the names that a script quotes, and so may handle."""
        code = "\n".join(script.text for script in self.tree.select("script"))
        mentioned = {name for name in names if name in code}  # Much quicker than the pattern.
        return mentioned and mentioned.intersection(_QUOTED_NAME.findall(code))

    def fragment_links(self, resolve: Resolve) -> Iterator[tuple[str, str, str]]:
        """The target, fragment and anchor text of each distinct link that names a place."""
        tag = self.tree.select_one("base[href]")
        base = urls.parse(urls.absolute(self.url, (tag and tag.attr("href")) or ""))
        if base is None:
            return
        resolve, seen = in_charset(resolve, self._charset), set[str | None]()
        targets: dict[str, str | None] = {} if tag else {"": self.url}
        for template in self.tree.select("template"):
            seen.update(link.attr("href") for link in template.select("a"))
        for link in self.tree.iter_elements(("a", "area")):
            if "#" not in (href := link.attr("href") or "") or href in seen:
                continue
            if link.attr("onclick") or link.attr("role") == "button":
                continue
            seen.add(href)
            reference, _, fragment = href.strip().translate(_IGNORED_BY_URLS).partition("#")
            if reference not in targets:
                targets[reference] = resolve(base, reference)
            if (target := targets[reference]) and place_named_by(fragment):
                yield target, fragment, label(link.text, MAX_ANCHOR)


def _has_text(body: turbohtml.Element) -> bool:
    count = 0
    for element in body.iter_elements(("p", "li", "td", "pre", "dd", "h1", "h2", "h3", "a")):
        if (count := count + len(element.text.strip())) >= _SHELL_CHARACTERS:
            return True
    return False
