"""A page's `meta` tags, and the Open Graph properties among them (https://ogp.me/)."""

import turbohtml

from crawlkit import urls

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
