"""Numbers of bytes as people write them."""

import re

_UNITS = "B", "kB", "MB", "GB", "TB"


def as_size(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, len(_UNITS) - 1)
    return f"{round(size / 1000**power, 2):g} {_UNITS[power]}"


def read_size(text: str) -> int:
    """Reads a size such as `1.5GB` or `200 MiB`. Raises `ValueError` if it is none."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(?:([kmgt])(i?)b?|b)", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is no size. Write one with its unit, such as 500MB or 1.5GB.")
    number, prefix, is_binary = match.groups()
    unit: int = (1024 if is_binary else 1000) ** " kmgt".index(prefix or " ")
    return round(float(number) * unit)
