"""A crawl request, and a choice of notification, as a client writes them."""

import re
import time
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from fluxcrawl.service.crawl_requests.entries import Notice
from fluxcrawl.service.crawl_requests.http_notifications import (
    FILTERED,
    callback_filter,
    is_filtered_literal,
)
from fluxcrawl.service.crawl_requests.recipients import (
    ANYONE,
    MAILBOX,
    NUMBER,
    bare_number,
    is_allowed,
    pattern_of,
    web_url,
)
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.state.allowances import allowance_of
from fluxcrawl.service.state.api_keys import OPERATOR
from fluxcrawl.service.state.store import StateStore
from topology.settings import split_words

FURTHEST_DAYS = 90
_DAY_S = 86_400
NOT_A_RECIPIENT = (
    "Your key may not notify this recipient. The operator can add it to the key's `recipients`."
)


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Notification(_Model):
    """One of the three, or `{}` for none."""

    email: str | None = Field(default=None, max_length=254, examples=["me@example.com"])
    sms: str | None = Field(
        default=None, max_length=40, description="With `+` and the country's code."
    )
    callback: str | None = Field(
        default=None, max_length=2000, description="A URL that gets a signed POST."
    )

    @field_validator("email")
    @classmethod
    def _mailbox(cls, given: str | None) -> str | None:
        if given is not None and not re.fullmatch(MAILBOX, given := given.strip(" ")):
            raise ValueError("write one address in ASCII, with no name, as in me@example.com")
        return given

    @field_validator("sms")
    @classmethod
    def _number(cls, given: str | None) -> str | None:
        given = given and bare_number(given)
        if given is not None and not re.fullmatch(NUMBER, given):
            raise ValueError("write the number with + and the country's code, as in +15555550123")
        return given

    @field_validator("callback")
    @classmethod
    def _url(cls, given: str | None) -> str | None:
        if given is not None and (given := web_url(given)) is None:
            raise ValueError("write an http or https URL, with no login in it")
        return given

    @model_validator(mode="after")
    def _only_one(self) -> Self:
        if len(self.chosen()) > 1:
            raise ValueError("give only one of email, sms and callback")
        return self

    def chosen(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def notice(self) -> Notice | None:
        choices: list[Any] = list(self.chosen().items())
        return Notice(*choices[0]) if choices else None


def recipients_of(client_id: str, store: StateStore, config: Mapping[str, Any]) -> list[str]:
    """The patterns of all whom a client may have notified."""
    if client_id == OPERATOR:
        return [ANYONE]
    for_all = map(pattern_of, split_words(RequestSettings.read(config).recipients))
    return [*allowance_of(store, client_id).recipients, *for_all]


def refusal(
    notice: Notice, client_id: str, store: StateStore, config: Mapping[str, Any]
) -> str | None:
    """The reason why this service would not send a client's notification, or None if it would."""
    settings = RequestSettings.read(config)
    match notice.channel:
        case "email" if not settings.mail.host:
            return "This service sends no email: its operator has not set service.mail.host."
        case "sms" if not settings.sms.url:
            return "This service sends no text messages: its operator has not set service.sms.url."
        case "callback" if is_filtered_literal(
            notice.to, callback_filter(client_id, store, config)
        ):
            return FILTERED
    return None if is_allowed(notice, recipients_of(client_id, store, config)) else NOT_A_RECIPIENT


class CrawlRequestSpec(_Model):
    """A site's pages, by a deadline."""

    url: str = Field(
        max_length=8000,
        description="Where to start. Links are followed as in a job that has only this seed.",
        examples=["https://example.com/"],
    )
    deadline: float = Field(
        description=f"Unix time in seconds, within the next {FURTHEST_DAYS} days."
    )
    freshness: float = Field(
        default=1,
        ge=0,
        le=3650,
        description="Days. A page that was stored so recently is reused. 0 fetches all anew.",
    )
    partially: bool = Field(
        default=True, description="Deliver what there is when the deadline nears."
    )
    notification: Notification | None = Field(
        default=None,
        description="Or just the address, number or URL. "
        "Unset, it is the one from `PUT /me/notification`, if any.",
    )
    format: Literal["jsonl", "json", "csv", "tsv", "parquet"] = "jsonl"

    @property
    def reuse_s(self) -> float:
        return self.freshness * _DAY_S

    @field_validator("url")
    @classmethod
    def _only_a_url(cls, given: str) -> str:
        if not (given := given.strip()).isprintable():  # After a tab, a seed has metadata.
            raise ValueError("a URL cannot hold tabs, line breaks or other control characters")
        return given

    @field_validator(
        "notification", mode="before", json_schema_input_type=Notification | str | None
    )
    @classmethod
    def _by_its_look(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return {"callback" if "/" in given else "email" if "@" in given else "sms": given}

    @field_validator("deadline")
    @classmethod
    def _soon(cls, given: float) -> float:
        """The route refuses one in the past, since a repeated call may come after it."""
        now = time.time()
        if now / 2 < given / 1000 < now * 2:
            raise ValueError("this looks like milliseconds. Give a Unix time in seconds")
        if given > now + FURTHEST_DAYS * _DAY_S:
            raise ValueError(f"this is more than {FURTHEST_DAYS} days away")
        return given
