"""Exponential back-off: how long to wait before trying something again."""


def backoff_s(retries: int, first_s: float, longest_s: float, factor: float = 2.0) -> float:
    """Return `first_s`, grown by `factor` for each earlier retry, but at most `longest_s`."""
    try:
        return min(first_s * float(factor) ** retries, longest_s)
    except OverflowError:  # An outage can last for any number of retries.
        return longest_s if first_s else 0.0
