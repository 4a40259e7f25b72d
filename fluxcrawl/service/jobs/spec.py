"""A job as a client writes it."""

import functools
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MAX_LISTS = 100
SHORTHANDS: dict[tuple[str, ...], str] = {
    ("scope",): "crawl.scope",
    ("limits", "depth"): "crawl.max.depth",
    ("limits", "pages"): "crawl.max.pages",
    ("limits", "pages_per_host"): "crawl.max.pages.per.host",
    ("filters", "links"): "filters.links",
    ("filters", "content"): "filters.content",
    ("extractors",): "extractors",
}
"""The setting that each of these fields of a job stands for."""
_LARGEST = 2**31 - 1


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """In YAML, `limits:` with nothing under it is null."""
        if not isinstance(given, dict):
            return given
        return {
            k: value for k, value in given.items() if value is not None or k not in cls.model_fields
        }


def _as_list(given: Any) -> Any:
    """Text has an item on each line, as after YAML's `seeds: |`."""
    if not isinstance(given, str):
        return given
    return [line for line in map(str.strip, given.split("\n")) if line and line[0] != "#"]


def _lower(given: Any) -> Any:
    return given.lower() if isinstance(given, str) else given


def _as_text(given: Any) -> Any:
    return str(given) if type(given) in (int, float) else given


_Texts = Annotated[list[str], BeforeValidator(_as_list)]
_Scope = Annotated[Literal["host", "domain", "prefix", "any"], BeforeValidator(_lower)]


class Sources(_Model):
    """Where URLs come from. Give at least one."""

    seeds: _Texts = Field(
        default=[],
        description="URLs to start from. Each may be followed by tab-separated `key=value` pairs.",
        examples=[["https://example.com/"]],
    )
    seed_lists: _Texts = Field(
        default=[],
        max_length=MAX_LISTS,
        description="URLs of text files that have a seed on each line.",
    )
    sitemaps: _Texts = Field(default=[], max_length=MAX_LISTS, description="URLs of sitemaps.")


class JobLimits(_Model):
    """When a job ends, although links are left."""

    depth: int | None = Field(
        default=None, ge=0, le=_LARGEST, description="Links from a seed; 0 fetches only the seeds."
    )
    pages: int | None = Field(
        default=None, ge=1, le=_LARGEST, description="URLs, redirects and errors included."
    )
    pages_per_host: int | None = Field(
        default=None, ge=1, le=_LARGEST, description="The same by host."
    )
    seconds: float | None = Field(
        default=None, gt=0, le=_LARGEST, description="From the job's start, pauses included."
    )


class Filters(_Model):
    """In the filter language of flux files."""

    links: Any = Field(
        default=None, description="What a link must satisfy.", examples=[{"prefix": "/docs/"}]
    )
    content: Any = Field(
        default=None,
        description="What a fetched page must satisfy.",
        examples=[{"type": "text/html"}],
    )


class JobSpec(Sources):
    """A job. It needs `seeds`, `seed_lists`, `sitemaps` or an uploaded seed file."""

    name: Annotated[str, BeforeValidator(_as_text)] = Field(
        default="", max_length=200, description="For people. Unset, it is the first seed's host."
    )
    scope: _Scope | None = Field(
        default=None,
        description="Follow links on the linking page's `host` (the default), in its `domain`, "
        "under the seed's `prefix`, or to `any` place.",
    )
    limits: JobLimits = Field(default_factory=JobLimits)
    filters: Filters = Field(default_factory=Filters)
    extractors: dict[str, Any] = Field(
        default={},
        description="Records to take from pages, by name.",
        examples=[{"headings": {"each": "h2", "fields": {"text": "::text"}}}],
    )
    stores: _Texts = Field(
        default=[], max_length=20, description="Which of the service's stores also get the pages."
    )
    config: dict[str, Any] = Field(
        default={},
        description="Settings, as in a flux file. A client may give those that only make the job "
        "narrower or more polite; the operator any that can differ by job.",
        examples=[{"fetcher.server.delay": 2}],
    )

    def shorthands(self) -> dict[tuple[str, ...], tuple[str, Any]]:
        """The setting and value that each given field stands for."""
        values: dict[tuple[str, ...], Any] = {
            path: functools.reduce(getattr, path, self) for path in SHORTHANDS
        }
        values["extractors",] = self.extractors or None
        return {
            path: (SHORTHANDS[path], value) for path, value in values.items() if value is not None
        }


class JobChange(_Model):
    """What to change in a job. A field that is left out stays as it is, and null removes one."""

    scope: _Scope | None = None
    limits: JobLimits = Field(default_factory=JobLimits)
    filters: Filters = Field(default_factory=Filters)
    extractors: dict[str, Any] = Field(default={}, description="They replace all the job's own.")
