"""Which page a URL stands for, once redirects and canonical links are followed."""

from collections.abc import Callable

MAX_HOPS = 20


def resolve(
    start: int, onward: Callable[[int], int | None], is_page: Callable[[int], bool]
) -> int | None:
    """The last page on the way from `start`, or the first one in a loop; None if there is none.

    So a page whose canonical URL is missing, or leads back to it, stands for itself.
    """
    way = [start]
    while (following := onward(way[-1])) is not None:
        if following in way:
            looping = next(filter(is_page, way[way.index(following) :]), None)
            if looping is not None:
                return looping
            break
        if len(way) > MAX_HOPS:
            return start if is_page(start) else None
        way.append(following)
    return next(filter(is_page, reversed(way)), None)
