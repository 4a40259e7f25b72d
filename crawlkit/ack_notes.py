"""What a status bolt tells the spout about a URL when it acks the URL's tuple."""

from typing import NamedTuple, Self

from crawlkit.records import Status

_STATUSES = {status.value: status for status in Status}


class AckNote(NamedTuple):
    """How a URL ended. Without a `status`, the URL was postponed.

    The engine carries a note as text, since it knows nothing of crawling and users' bolts and
    spouts have notes of their own. Only `to_text` and `from_text` know that text.
    """

    status: Status | None = None
    received_bytes: int | None = None
    """The size of the response, if a request was made. The spout limits the crawl's rate by it."""
    replay_at: float | None = None
    """When the spout is to emit a postponed URL again, if there is no frontier to wait in."""

    @property
    def is_final(self) -> bool:
        """Whether the URL is finished, as opposed to postponed or due for a retry."""
        return self.status in (Status.FETCHED, Status.REDIRECTION, Status.ERROR)

    def to_text(self) -> str:
        if self.replay_at is not None:
            return f"again {self.replay_at}"
        word = self.status.value if self.status else "postponed"
        return word if self.received_bytes is None else f"{word} {self.received_bytes}"

    @classmethod
    def from_text(cls, text: str) -> Self | None:
        """None if no bolt left a note. A note that is not ours counts as a postponement."""
        word, _, value = text.partition(" ")
        if not word:
            return None
        if word == "again":
            try:
                return cls(replay_at=float(value))
            except ValueError:
                return cls()
        return cls(_STATUSES.get(word), int(value) if value.isdecimal() else None)
