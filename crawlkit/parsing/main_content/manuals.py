"""Tells the pages of a manual, in which lists of links are content too."""

from turbohtml import Element

from crawlkit.parsing.main_content.kinds import kinds_of
from crawlkit.parsing.main_content.nodes import has_text

_AROUND_STORIES = frozenset(["comments", "related", "signup", "sharing", "advert"])
_CLEAR_MAJORITY = 10


def is_manual(body: Element) -> bool:
    """A manual is made to be read from any folder, so it links to its pages by relative paths."""
    head = body.parent[0] if body.parent else body
    if head.find("base", href=True):
        return False
    for link in head.select("link[rel=next], link[rel=prev], link[rel=index]"):
        if _is_relative(link.attr("href") or "/"):
            return True
    return _has_mostly_relative_links(body) and not _is_story(body)


def _has_mostly_relative_links(body: Element) -> bool:
    majority = 0
    for link in body.iter_elements("a"):
        if (target := link.attr("href")) and target[0] != "#":
            majority += 1 if _is_relative(target) else -1
            if abs(majority) > _CLEAR_MAJORITY:
                break
    return majority > 0


def _is_relative(target: str) -> bool:
    return target[0] != "/" and ":" not in target[:11] and "?" not in target


def _is_story(body: Element) -> bool:
    """Whether the page has comments, or two other things that news sites put around a story."""
    found: set[str] = set()
    for element in body.select(":is(div, section, aside, ol, ul):is([class], [id])"):
        kinds = kinds_of(element, element.tag) & _AROUND_STORIES
        if not kinds <= found and has_text(element) and not element.closest("pre, code"):
            found |= kinds
    return "comments" in found or len(found) > 1
