"""Plain-text tables."""

from collections.abc import Iterator, Mapping, Sequence


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column is aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        numbers = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        yield "  ".join(["", name.ljust(widths[0]), *numbers])


def counts(title: str, totals: Mapping[str, float]) -> Iterator[str]:
    """A titled table, largest first; nothing if there is nothing to count."""
    if totals:
        yield ""
        yield title
        ranked = sorted(totals.items(), key=lambda item: -item[1])
        yield from table([[name, f"{count:,.0f}"] for name, count in ranked])
