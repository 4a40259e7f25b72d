"""Looks a fact about the page up in its JSON-LD, microdata and `meta` tags."""

import html
from collections.abc import Iterable, Iterator
from typing import Any

import turbohtml

from crawlkit import urls
from crawlkit.parsing.structured_data.json_ld import as_list, things_in
from crawlkit.parsing.text import tidy

# The endings of schema.org's types. What is said of these is not said of the page.
_BESIDE_THE_PAGE = (
    *("Comment", "Answer", "Review", "Rating", "ImageObject", "WebSite", "Organization"),
    *("Person", "List", "Business", "Corporation", "Store"),
)
_WRITINGS = "Article", "Posting", "Recipe", "Report", "Question"
_MAX_THINGS = 200
MetaTags = dict[str, list[str]]
"""The values of each name, which is in lower case."""

_OPEN_GRAPH = "og:", "article:", "book:", "music:", "product:", "profile:", "video:"
_URL_ENDINGS = ":url", ":secure_url", "og:image", "og:audio", "og:video"


def meta_tags_of(tree: turbohtml.Document) -> MetaTags:
    tags: MetaTags = {}
    for tag in tree.select("meta[content]:not(template *)"):
        if content := " ".join((tag.attr("content") or "").split()):
            # Sites use the two attributes alike, and some give a tag a name in each.
            names = f"{tag.attr('property', '')} {tag.attr('name', '')}"
            for name in dict.fromkeys(names.lower().split()[:4]):
                tags.setdefault(name, []).append(content)
    return tags


def open_graph_of(tags: MetaTags, base: str) -> MetaTags:
    properties = {name: values for name, values in tags.items() if name.startswith(_OPEN_GRAPH)}
    for name, values in properties.items():
        if name.endswith(_URL_ENDINGS):
            properties[name] = [urls.absolute(base, url) for url in values]
    return properties


class Statements:
    """What the page states about itself, with what is said of its article first."""

    def __init__(self, objects: list[dict[str, Any]], meta_tags: MetaTags) -> None:
        self._meta_tags = meta_tags
        things = _objects(things_in(objects))[:_MAX_THINGS]
        things += _objects(
            inner for thing in things for inner in as_list(thing.get("mainEntity"))[:1]
        )
        self._by_id = {str(thing["@id"]): thing for thing in things if "@id" in thing}
        about_page = [thing for thing in things if not _is_a(thing, _BESIDE_THE_PAGE)]
        self._things = sorted(about_page, key=lambda thing: not _is_a(thing, _WRITINGS))

    def values(self, name: str) -> Iterator[list[Any]]:
        """For each thing that has the property, its values, with references followed."""
        for thing in self._things:
            if stated := thing.get(name):
                yield [self._resolved(value) for value in as_list(stated)]

    def meta(self, names: Iterable[str]) -> Iterator[list[str]]:
        """For each of the names that a `meta` tag has, its values."""
        return filter(None, map(self._meta_tags.get, names))

    def texts(self, meta_names: Iterable[str], properties: Iterable[str]) -> Iterator[str]:
        """The first value of each of the `meta` tags, and then of each of the properties."""
        yield from (values[0] for values in self.meta(meta_names))
        for name in properties:
            yield from filter(None, (text_in(values[0]) for values in self.values(name)))

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, dict) and "name" not in value:
            return self._by_id.get(str(value.get("@id")), value)
        return value


def text_in(value: Any) -> str:
    """A text, or the name of a thing. Sites escape JSON-LD as if it were HTML."""
    if isinstance(value, dict):
        name = value.get("name") or value.get("@value") or _full_name(value)
        value = next(iter(as_list(name)), None)
    return tidy(html.unescape(value)) if isinstance(value, str) else ""


def _full_name(person: dict[str, Any]) -> str:
    keys = "givenName", "additionalName", "familyName"
    parts = (part for key in keys for part in as_list(person.get(key)))
    return " ".join(part for part in parts if isinstance(part, str))


def _objects(values: Iterable[Any]) -> list[dict[str, Any]]:
    return [value for value in values if isinstance(value, dict)]


def _is_a(thing: dict[str, Any], endings: tuple[str, ...]) -> bool:
    return any(str(name).endswith(endings) for name in as_list(thing.get("@type")))
