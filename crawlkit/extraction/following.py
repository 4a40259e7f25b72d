"""An extractor's `follow`: the links that it takes, and whose records get its fields."""

from collections.abc import Mapping
from typing import Any

from crawlkit.extraction.body import PageBody
from crawlkit.extraction.fields import SOURCES, Field, spelt_out
from crawlkit.extraction.values import as_node, is_element, node_text, written
from crawlkit.mistakes import Mistakes, keyed, suggestion, within
from topology.settings import ConfigError


class Follow(Field):
    """A field whose values are all the links that it finds, as they are written."""

    def __init__(self, spec: Any, each: str) -> None:
        with Mistakes() as mistakes:
            keys = (*SOURCES, "regex", "many", "then")
            spec = keyed(spelt_out(spec, each), keys, "{css: h2 a}", mistakes)
            then = spec.pop("then", None)
            self.then = (
                None if then is None else [*map(str, then if type(then) is list else [then])]
            )
            self._has_regex = "regex" in spec
            if spec or not mistakes:
                super().__init__({"many": True} | spec, each)

    def _text_of(self, found: Any, body: PageBody) -> str:
        if not (node := as_node(found)):
            return written(found).strip()
        element: Any = node
        if is_element(node) and (link := _link_at(element)):
            return link
        # In a feed, `<link>` holds its URL as text. A heading's text is no URL.
        is_text = self._has_regex or body.kind == "xml" or not is_element(node)
        return node_text(node) if is_text else ""


def _link_at(element: Any) -> str:
    """The element's own `href`, or that of the first link inside it, or of one around it."""
    link = element if element.attr("href") else element.select_one("a[href]")
    link = link or element.closest("a[href]")
    return str(link.attr("href") or "").strip() if link else ""


def receivers(name: str, follows: Mapping[str, Follow | None]) -> list[str]:
    """The extractors whose records get the fields of `name`. `follows` has every extractor."""
    follow = follows[name]
    if follow is None:
        return []
    if follow.then is None:
        return [other for other, its_own in follows.items() if its_own is None]
    with within("follow", "follow"), within("then", "then"):
        with Mistakes() as mistakes:
            for index, other in enumerate(follow.then):
                if other not in follows:
                    fix = suggestion(other, list(follows))
                    mistakes.add(f"there is no extractor {other!r:.80}. {fix}", str(index))
        reached = list(follow.then)
        for other in reached:
            further = (step := follows.get(other)) and step.then
            reached += [later for later in further or () if later not in reached]
        if name in reached:
            raise ConfigError(
                f"this leads back to {name!r}. To follow a next page, add an extractor that has "
                "`follow` and no `fields`."
            )
    return follow.then
