"""Where a page points by `<link>`, and by the headers `Link` (RFC 8288) and `Refresh`."""

import re
from collections.abc import Callable
from typing import NamedTuple

import turbohtml

from crawlkit import urls
from crawlkit.records import Page

_ONWARD = {"next", "prev", "previous", "sitemap", "feed"}
_FEEDS = ("application/rss+xml", "application/atom+xml", "application/rdf+xml")
_LINK = re.compile(r'<([^<>]*+)>((?:[^,"<]++|"(?:[^"\\]|\\.)*+"?)*+)')
_PARAMETER = re.compile(r';\s*+([\w*-]++)\s*+(?:=\s*+(?:"((?:[^"\\]|\\.)*+)|([^;\s]*+)))?')


class HeaderLinks(NamedTuple):
    """What a response's headers point to. The URLs are absolute, since `<base>` does not apply."""

    links: tuple[str, ...] = ()
    canonical: str | None = None
    refresh: tuple[float, str] | None = None


NO_HEADER_LINKS = HeaderLinks()


def leads_to_a_page(rels: list[str], attribute: Callable[[str], str | None]) -> bool:
    """Whether a link is to a neighbour in a series, a feed, a sitemap or a translation."""
    if "nofollow" in rels or "stylesheet" in rels:
        return False
    if "alternate" in rels:
        return bool(attribute("hreflang")) or (attribute("type") or "").lower().startswith(_FEEDS)
    return not _ONWARD.isdisjoint(rels)


def header_links(page: Page) -> HeaderLinks:
    found = NO_HEADER_LINKS
    for name, value in page.headers:
        if (name := name.lower()) == "link":
            found = _with_links(found, page, value)
        elif name == "refresh" and not found.refresh:
            tag = turbohtml.Element("meta", {"http-equiv": "refresh", "content": value})
            if (refresh := turbohtml.parse(tag.html).meta_refresh()) and refresh[1]:
                found = found._replace(refresh=(refresh[0], urls.absolute(page.url, refresh[1])))
    return found


def _with_links(found: HeaderLinks, page: Page, header: str) -> HeaderLinks:
    links, canonical = list(found.links), found.canonical
    for reference, rest in _LINK.findall(header):
        pairs = reversed(_PARAMETER.findall(rest))  # Of a repeated parameter, the first counts.
        parameters = {name.lower(): quoted or bare for name, quoted, bare in pairs}
        if parameters.get("anchor"):
            continue  # It speaks of another resource.
        rels, target = parameters.get("rel", "").lower().split(), urls.absolute(page.url, reference)
        is_choice = page.http_status == 300 and "alternate" in rels  # RFC 9110 section 15.4.1.
        if "canonical" in rels:
            canonical = canonical or target
        elif is_choice or leads_to_a_page(rels, parameters.get):
            links.append(target)
    return found._replace(links=tuple(links), canonical=canonical)
