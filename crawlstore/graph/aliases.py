"""Which page a URL stands for, once redirects and canonical links are followed."""

from collections.abc import Callable

MAX_HOPS = 20


def resolve(
    start: int, alias_of: Callable[[int], int | None], is_page: Callable[[int], bool]
) -> int | None:
    """The last page in the chain of aliases from `start`, or the first page in a loop.

    So a page whose canonical URL is missing, or leads back to it, stands for itself. The result is
    None if the chain has no page.
    """
    chain = [start]
    while (following := alias_of(chain[-1])) is not None:
        if following in chain:
            looping = next(filter(is_page, chain[chain.index(following) :]), None)
            if looping is not None:
                return looping
            break
        if len(chain) > MAX_HOPS:
            return start if is_page(start) else None
        chain.append(following)
    return next(filter(is_page, reversed(chain)), None)
