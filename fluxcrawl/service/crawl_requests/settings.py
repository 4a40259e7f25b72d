"""Where results go, for how long, and the servers that carry notifications."""

import re
from collections.abc import Iterator
from typing import Literal

from crawlstore.external.interface import must_be
from crawlstore.external.s3 import LONGEST_LINK_S, S3Settings
from fluxcrawl.service.crawl_requests.recipients import MAILBOX, pattern_of, web_url
from topology.settings import Problem, Settings, group, setting, split_words


class MailSettings(Settings):
    host: str = setting("service.mail.host", "", "An SMTP server. Unset, there is no email.")
    port: int | None = setting(
        "service.mail.port",
        None,
        "Unset, it is 587 for `starttls`, 465 for `tls` and 25 for `none`.",
        minimum=1,
        maximum=65535,
    )
    security: Literal["starttls", "tls", "none"] = setting(
        "service.mail.security", "starttls", "A server that does not offer it gets no mail."
    )
    user: str = setting("service.mail.user", "", "Unset, there is no login.")
    password: str = setting("service.mail.password", "", "That of the user.", secret=True)
    sender: str = setting("service.mail.from", "", "The address that email comes from.")

    def problems(self) -> Iterator[Problem]:
        if (self.host or self.sender) and not re.fullmatch(
            r"[\w.-]+|[\w]*:[\w.]*:[\w:.]*", self.host
        ):
            yield must_be("service.mail.host", "a name or an address, without a scheme or a port")
        if self.host and not re.fullmatch(MAILBOX, self.sender):
            yield must_be("service.mail.from", "a bare address, such as crawler@example.com")
        if bool(self.user) != bool(self.password):
            yield must_be("service.mail.user", "set together with service.mail.password")


class SmsSettings(Settings):
    url: str = setting(
        "service.sms.url",
        "",
        "A gateway that takes text messages in Twilio's form. Unset, there are none.",
        secret=True,
    )
    user: str = setting("service.sms.user", "", "For basic authentication: the account's SID.")
    password: str = setting("service.sms.password", "", "The account's token.", secret=True)
    sender: str = setting("service.sms.from", "", "The number or name that messages come from.")

    def problems(self) -> Iterator[Problem]:
        if (self.url or self.sender) and not web_url(self.url):
            yield must_be("service.sms.url", "an http or https URL, with no login in it")
        if self.url and not self.sender:
            yield must_be(
                "service.sms.from", 'a number in quotes, such as "+15555550100", or a name'
            )
        if ":" in self.user:
            yield must_be("service.sms.user", "free of colons; the token is service.sms.password")


class BucketSettings(S3Settings):
    """Those of the S3 store, which here may be left unset."""

    def problems(self) -> Iterator[Problem]:
        if self.bucket:
            yield from super().problems()


class RequestSettings(Settings):
    public_url: str = setting(
        "service.public.url",
        "",
        "Where clients reach the service, for links. Unset, it is made from `service.address`.",
    )
    recipients: tuple[str, ...] = setting(
        "service.requests.recipients",
        (),
        "Whom every client may have notified, besides its key's own `recipients`. `*` is anyone.",
    )
    link_s: float = setting(
        "service.requests.link.secs",
        float(LONGEST_LINK_S),
        "Seconds for which the link to a result works, unless the request is removed sooner.",
        minimum=1,
        maximum=LONGEST_LINK_S,
    )
    keep_days: float = setting(
        "service.requests.keep.days",
        7.0,
        "Days from when a request is settled until it is removed, with its job and its result.",
        minimum=0,
        maximum=3650,
    )
    retry_delays: tuple[float, ...] = setting(
        "service.requests.retry.delays",
        (2.0, 10.0, 60.0, 300.0, 1800.0, 7200.0, 21600.0, 57600.0),
        "Seconds before each retry of a notification.",
        minimum=0,
    )
    s3_prefix: str = setting(
        "service.requests.s3.prefix", "requests/", "What the names of results on S3 start with."
    )
    s3: BucketSettings = group(BucketSettings)
    mail: MailSettings = group(MailSettings)
    sms: SmsSettings = group(SmsSettings)

    @property
    def keep_s(self) -> float:
        return self.keep_days * 86_400

    def problems(self) -> Iterator[Problem]:
        if self.public_url and not (
            web_url(self.public_url) and {*"?# "}.isdisjoint(self.public_url)
        ):
            yield must_be("service.public.url", "a URL such as https://crawl.example.com")
        for word in split_words(self.recipients):
            try:
                pattern_of(word)
            except ValueError as error:
                key = "service.requests.recipients"
                yield Problem(f"{key}: {error}.", key=key)
