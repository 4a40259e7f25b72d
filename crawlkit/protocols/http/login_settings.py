"""The value of `http.login`: which form to fill in, and how to tell that it worked."""

from typing import Any

import msgspec

from crawlkit.urls import normalize
from topology.settings import ConfigError

_EXAMPLE = "{url: https://example.com/login, fields: {user: me, password: secret}, test: Log out}"


class LoginTest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a page has only for a visitor who is logged in."""

    text: str = ""
    css: str = ""
    url: str = ""
    """The page to look at. Unset, it is the one that the login ends at."""


class LoginForm(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A login form, and what to fill into it."""

    url: str
    fields: dict[str, str | int | float | bool | list[str] | None]
    form: str = "form"
    button: str | None = None
    test: str | LoginTest | None = None

    def __repr__(self) -> str:
        return f"<LoginForm {self.url}>"


def login_form(value: Any) -> LoginForm:
    """Its URLs are normalised, and a test that is text is a `LoginTest`. Raises `ConfigError`."""
    from crawlkit.parsing.tree import is_selector

    try:
        form = msgspec.convert(value, LoginForm)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{error}. Write it as {_EXAMPLE}.") from None
    test = LoginTest(form.test) if isinstance(form.test, str) else form.test
    if not form.fields:
        raise ConfigError(f"`fields` is empty. Write it as {_EXAMPLE}.")
    if test and not (test.text.strip() or test.css):
        raise ConfigError("`test` needs the `text` or the `css` that shows that you are logged in.")
    for name, selector in ("form", form.form), ("test.css", (test and test.css) or "a"):
        if not is_selector(selector):
            raise ConfigError(f"`{name}` is not a CSS selector.")
    if test and test.url:
        test = msgspec.structs.replace(test, url=_web_url("test.url", test.url))
    return msgspec.structs.replace(form, url=_web_url("url", form.url), test=test)


def _web_url(name: str, written: str) -> str:
    url = normalize(written)
    if not (url and url.startswith(("http:", "https:"))):
        raise ConfigError(f"`{name}` must be a whole http or https URL.")
    return url
