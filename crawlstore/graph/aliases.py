"""Which page a URL stands for, once redirects and canonical links are followed."""

from collections.abc import Callable

MAX_HOPS = 20


def resolve(
    start: int, alias_of: Callable[[int], int | None], is_page: Callable[[int], bool]
) -> int | None:
    """The last page on the way from `start`, or the first one in a loop; None if there is none.

    So a page whose canonical URL is missing, or leads back to it, stands for itself.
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
