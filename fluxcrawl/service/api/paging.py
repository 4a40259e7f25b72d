"""Cursor pagination for the routes that return lists."""

import base64
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Generic, TypeVar

import msgspec
from fastapi import Query
from pydantic import BaseModel, Field

from fluxcrawl.service.jobs.field_errors import FieldProblem, InvalidError

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=500, description="The most items to give.")]
Cursor = Annotated[str, Query(description="The `next` of the page before.")]
DEFAULT_LIMIT = 50
Offset = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


class ListPage(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(description="The `cursor` for more, or null at the end.")


def cursor_for(place: object) -> str | None:
    if place is None:
        return None
    return base64.urlsafe_b64encode(msgspec.json.encode(place)).decode().rstrip("=")


def position_of(cursor: str, kind: object, start: T) -> T:
    """Decodes a cursor into the position, of type `kind`, that `cursor_for` was given.

    Without a cursor, the position is `start`.
    """
    if not cursor:
        return start
    try:
        if not re.fullmatch(
            r"[\w=-]+", cursor
        ):  # What the decoder skips depends on Python's version.
            raise ValueError(cursor)
        place: T = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=kind)
    except (ValueError, msgspec.DecodeError):
        raise InvalidError(
            FieldProblem("cursor", "This is not a `next` that this list gave.")
        ) from None
    return place


def newest_first(
    entries: Iterable[T], id_of: Callable[[T], str], limit: int, cursor: str
) -> tuple[list[T], str | None]:
    """Returns one page of entries whose ids sort by age, and the cursor of the next page."""
    before = position_of(cursor, str, "~")
    older = (entry for entry in sorted(entries, key=id_of, reverse=True) if id_of(entry) < before)
    page = list(islice(older, limit + 1))
    return page[:limit], cursor_for(id_of(page[-2]) if page[limit:] else None)


def as_datetime(seconds: float) -> datetime:
    """A Unix time as the API shows it. It is capped, since a URL may be due after the year 9999."""
    return datetime.fromtimestamp(min(round(seconds, 3), 253402300799), UTC)


def sliced(items: list[T], limit: int, cursor: str) -> ListPage[T]:
    """A page of a list that is short enough to have in memory."""
    start = position_of(cursor, Offset, 0)
    end = start + limit
    return ListPage(items=items[start:end], next=cursor_for(end if items[end:] else None))
