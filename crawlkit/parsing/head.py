"""What a page says about itself in title, meta, link and base tags, wherever they stand."""

import turbohtml
from turbohtml import Document, Element

from crawlkit.parsing.tree import has_rel, is_html

_TAGS = ("meta", "link", "title", "base", "template")


class HeadTags:
    """Collects the tags from each tree of a page. URLs are still as the page spells them."""

    def __init__(self, agent: str) -> None:
        self.title: str | None = None
        self.canonical: str | None = None
        self.base: str | None = None
        self.refresh: tuple[float, str] | None = None
        """The delay and the target of a meta refresh."""
        self.robots: list[str] = []
        """The content of the robots meta tags that address us."""
        self._our_names = ("robots", agent.lower())

    def read(self, tree: Document, *, in_noscript: bool = False) -> None:
        """In a `noscript`, a refresh leads to "Please enable JavaScript", and so does not count."""
        in_templates: set[Element] = set()
        for element in tree.iter_elements(_TAGS):
            if in_templates and element in in_templates:
                continue
            match element.tag:
                case "meta":
                    name = element.attr("name")
                    if name and name.lower() in self._our_names:
                        self.robots += filter(None, [element.attr("content")])
                    elif element.attr("http-equiv") and not (in_noscript or self.refresh):
                        self.refresh = turbohtml.parse(element.html).meta_refresh()
                case "link" if self.canonical is None:
                    if has_rel(element, "canonical") and is_html(element):
                        self.canonical = element.attr("href")
                case "title" if self.title is None and is_html(element):
                    self.title = element.text
                case "base" if self.base is None and not in_noscript and is_html(element):
                    self.base = element.attr("href")
                case "template":
                    in_templates.update(element.iter_elements(_TAGS))
