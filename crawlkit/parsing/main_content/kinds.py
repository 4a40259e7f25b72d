"""Tells what an element is for from its tag, role, classes and id.

Authors name things in English whatever the language of their text, so these words hold widely.
"""

import functools
import re
from itertools import filterfalse

from turbohtml import Element

Kinds = frozenset[str]

NO_KINDS: Kinds = frozenset()
BOILERPLATE = frozenset(["navigation", "footer", "consent", "popup"])
"""What a site puts on every page."""
ASIDES = BOILERPLATE | {"sidebar", "signup", "comments", "related", "notice", "reviews"}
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
    "form": "form input search checkbox respond feedback submit",
    "comments": "comment comments commentlist",
    "related": "related recommended recommendations recommend similar popular trending recent "
    "latest upsell recirc suggested also next prev previous relatedposts",
    "sharing": "share sharing sharedaddy social follow like likes",
    "author": "author authors bio byline vcard avatar profile postprofile signature",
    "metadata": "meta metadata date time tags categories stats count badge actions toolbar",
    "advert": "ad ads advert advertisement sponsor sponsored promo promotion cta announcement",
    "notice": "disclaimer disclosure legal privacy loading",
    "overlay": "hidden sr invisible mobile overlay drawer tooltip dropdown",
    "carousel": "carousel slider swiper slick marquee",
    "reviews": "reviews rating ratings testimonial testimonials stars",
    "shop controls": "filter filters facet facets sort cart options selector shipping wishlist",
    "contents": "toc",
    "button": "button buttons btn links",
    "teaser": "card cards teaser posts articles excerpt loop",
    "product": "product products",
    "price": "price",
    "contact": "contact address phone hours",
    "admonition": "admonition",
    "content": "content body",
    "story": "article entry post story",
    "text": "text prose richtext rich rte wysiwyg markdown paragraph",
    "description": "description desc details summary intro overview specs features",
    "accordion": "faq faqs accordion collapsible",
    "thread": "forum forums topic message postbody postbit discussion",
    "tabs": "tab tabs tabbed tablist tablinks",
}
_BY_WORD = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_KNOWN_WORDS = frozenset(_BY_WORD)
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
_ONLY_LETTERS = bytes(byte if bytes([byte]).isalpha() else 32 for byte in range(256))
_NEGATIONS = frozenset(["with", "without", "has", "no"])
_STATES = frozenset(["open", "opened", "closed", "enabled", "disabled", "accepted"])
_QUALIFIERS = _NEGATIONS | _STATES | {"tag", "category", "is"}
_NAMED_AFTER_HEADINGS = "section, .section, h1, h2, h3, h4, h5, h6"
"""Their ids repeat a heading, which may well be "Navigation"."""
_BOX = re.compile("banner|notice|bar(?![a-z])|modal|popup|popover|overlay|footer", re.IGNORECASE)


def kinds_of(element: Element, tag: str) -> Kinds:
    classes = element.attr("class")
    kinds = _of_names(classes[:_LONGEST_NAMES]) if classes else NO_KINDS
    if (name := element.attr("id")) and name.count("-") < 3:  # A longer one repeats a heading.
        named = _of_names(name[:_LONGEST_NAMES])
        if named and not element.matches(_NAMED_AFTER_HEADINGS):
            kinds |= named
    if declared := _BY_TAG.get(tag):
        # A heading is a title, even of a menu, and no menu itself.
        kinds = declared | (kinds - BOILERPLATE if "heading" in declared else kinds)
    if role := element.attr("role"):
        kinds |= _BY_ROLE.get(role.lower(), NO_KINDS)
    return kinds


def declared_kinds(element: Element) -> Kinds:
    """Those of the tag and the role."""
    role = element.attr("role") or ""
    return _BY_TAG.get(element.tag, NO_KINDS) | _BY_ROLE.get(role.lower(), NO_KINDS)


def is_named_as_box(element: Element) -> bool:
    """Whether a name tells the element's form, which no subject does: `cookie-banner`."""
    return bool(_BOX.search(_names_of(element)))


class HeadlineWords:
    """The words of a headline that are names too. On its page they may name the content."""

    def __init__(self, headline: str) -> None:
        self._words = _KNOWN_WORDS.intersection(_words_of(headline[:_LONGEST_NAMES]))
        self.kinds = ASIDES.intersection(map(_BY_WORD.get, self._words))

    def named_by(self, element: Element) -> Kinds:
        words = self._words.intersection(_words_of(_names_of(element))) if self.kinds else ()
        return self.kinds.intersection(map(_BY_WORD.get, words))


def _names_of(element: Element) -> str:
    name, classes = element.attr("id") or "", element.attr("class") or ""
    return f"{name[:_LONGEST_NAMES]} {classes[:_LONGEST_NAMES]}"


def _words_of(name: str) -> list[str]:
    if name.islower():  # Most names are, and this is quicker than the pattern.
        return name.encode("ascii", "replace").translate(_ONLY_LETTERS).decode().split()
    return " ".join(_WORD.findall(name)).lower().split()


@functools.lru_cache(4096)
def _of_names(names: str) -> Kinds:
    if ":" in names or "[" in names:  # Such names are styles, like `md:hidden`.
        names = " ".join([name for name in names.split() if ":" not in name and "[" not in name])
    words = _words_of(names)
    if _KNOWN_WORDS.isdisjoint(words):
        return NO_KINDS
    if not _QUALIFIERS.isdisjoint(words):
        words = _words_of(" ".join(filterfalse(_tells_state, names.split())))
    if "admonition" in words:  # Its other names tell what it warns of.
        return frozenset(["admonition"])
    return frozenset([_BY_WORD[word] for word in words if word in _BY_WORD])


def _tells_state(name: str) -> bool:
    """Such names say what an element has or is about: `has-sidebar`, `nav-closed`, `tag-menu`."""
    words = _words_of(name)
    return (
        name.startswith(("tag-", "category-", "is-"))
        or not _NEGATIONS.isdisjoint(words[:-1])
        or (len(words) == 2 and words[1] in _STATES)
    )
