"""Tells what an element is for from its tag, role, classes and id.

Authors name things in English whatever the language of their text, so these words hold widely.
"""

import functools
import re

from turbohtml import Element

Kinds = frozenset[str]

NO_KINDS: Kinds = frozenset()
FURNITURE = frozenset(["navigation", "footer", "consent", "popup"])
"""What a site puts on every page."""
ASIDES = FURNITURE | {"sidebar", "signup", "comments", "related", "notice", "reviews"}
"""What may hold much prose and yet is seldom what the page is about."""

_WORDS = {
    "navigation": "nav navbar navigation navi menu subnav mainmenu megamenu topbar breadcrumb "
    "breadcrumbs pagination pager masthead navheader navfooter skip flyout nosearch noprint",
    "footer": "footer colophon copyright globalfooter",
    "consent": "cookie cookies consent gdpr cookiebanner",
    "popup": "modal popup dialog popover lightbox",
    "sidebar": "sidebar aside rail widgets sphinxsidebar",
    "header": "header",
    "widget": "widget",
    "signup": "newsletter subscribe subscription signup optin login signin register account email",
    "form": "form input search contact checkbox respond feedback submit",
    "comments": "comment comments commentlist",
    "related": "related recommended recommendations recommend similar popular trending recent "
    "latest upsell recirc suggested also next prev previous relatedposts",
    "sharing": "share sharing sharedaddy social follow like likes",
    "author": "author authors bio byline vcard avatar profile postprofile signature",
    "metadata": "meta metadata date time tags categories stats count badge actions toolbar",
    "advert": "ad ads advert advertisement sponsor sponsored promo promotion cta announcement",
    "notice": "disclaimer disclosure legal privacy error loading",
    "overlay": "hidden sr invisible mobile overlay drawer tooltip dropdown",
    "carousel": "carousel slider swiper slick marquee",
    "reviews": "reviews rating ratings testimonial testimonials stars",
    "shop controls": "filter filters facet facets sort cart options selector shipping wishlist",
    "contents": "toc",
    "button": "button buttons btn links",
    "teaser": "card cards teaser posts articles excerpt loop",
    "product": "product products",
    "price": "price",
    "content": "content body",
    "story": "article entry post story",
    "text": "text prose richtext rich rte wysiwyg markdown paragraph",
    "description": "description desc details summary intro overview specs features",
    "accordion": "faq faqs accordion",
    "thread": "forum forums topic message postbody postbit discussion",
    "tabs": "tab tabs tabbed tablist",
}
_BY_WORD = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_BY_TAG = {
    tag: frozenset([kind])
    for kind, tags in {
        "navigation": "nav",
        "footer": "footer",
        "popup": "dialog",
        "sidebar": "aside",
        "header": "header",
        "form": "form",
        "accordion": "details",
        "main": "main",
        "article": "article",
        "list": "ul ol dl",
        "heading": "h1 h2 h3 h4 h5 h6",
    }.items()
    for tag in tags.split()
}
_BY_ROLE = {
    role: frozenset([kind])
    for kind, roles in {
        "navigation": "navigation banner search menu menubar",
        "footer": "contentinfo",
        "popup": "dialog alertdialog",
        "sidebar": "complementary",
        "main": "main",
        "tabs": "tab tablist",
    }.items()
    for role in roles.split()
}
KINDS = frozenset(_WORDS).union(*_BY_TAG.values(), *_BY_ROLE.values())
_LONGEST_NAMES = 200
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These tell an element's state, style or subject: `has-sidebar`, `md:hidden`, `tag-cookies`.
_NO_KIND = re.compile(r"(?:tag|category|has|no|is)-|.*?(?:[:\[]|\b(?:with|without|has|no)[-_])")


def kinds_of(element: Element, tag: str) -> Kinds:
    kinds = _BY_TAG.get(tag, NO_KINDS)
    if classes := element.attr("class"):
        kinds |= _of_names(classes[:_LONGEST_NAMES])
    # An id that is long or on a section is made from a heading, which may well be "Navigation".
    if (name := element.attr("id")) and tag != "section" and name.count("-") < 3:
        kinds |= _of_name(name[:_LONGEST_NAMES])
    if role := element.attr("role"):
        kinds |= _BY_ROLE.get(role.lower(), NO_KINDS)
    return kinds


@functools.lru_cache(4096)
def _of_names(names: str) -> Kinds:
    return NO_KINDS.union(*map(_of_name, names.split()))


@functools.lru_cache(8192)
def _of_name(name: str) -> Kinds:
    kinds = [*filter(None, map(_BY_WORD.get, map(str.lower, _WORD.findall(name))))]
    return frozenset(kinds) if kinds and not _NO_KIND.match(name) else NO_KINDS
