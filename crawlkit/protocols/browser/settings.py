"""Which pages are rendered, within what limits, and by which browser."""

import shutil
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from crawlkit.extras import MissingExtraError, require
from crawlkit.patterns import user_regex
from topology.settings import ConfigError, Problem, Settings, setting

_MODE, _PATTERNS, _BROWSER = "render.mode", "render.patterns", "render.browser.path"
_BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
_ACTIONS = "render.actions"


class Action(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One item of `render.actions`."""

    pattern: str = ""
    """Empty for every page that is rendered anyway."""
    scroll: bool = False
    click: str = ""
    wait: str = ""
    times: int = 50
    secs: float = 10.0

    def __str__(self) -> str:
        return (
            "scroll"
            if self.scroll
            else f"click {self.click}"
            if self.click
            else f"wait {self.wait}"
        )


def _action(item: dict[str, Any]) -> Action:
    from turbohtml import Element

    for key, value in item.items():
        if key not in Action.__struct_fields__:
            raise ConfigError(f"{key!r} is not one of {', '.join(Action.__struct_fields__)}")
        if value is None:
            raise ConfigError(f"{key} is empty. Put a selector that has a # in quotes")
    try:
        action = msgspec.convert(item, Action, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(str(error).replace("`$.", "`")) from None
    if sum(map(bool, (action.scroll, action.click, action.wait))) != 1:
        raise ConfigError("give one of `scroll: true`, `click: SELECTOR` and `wait: SELECTOR`")
    bound, other = ("secs", "times") if action.wait else ("times", "secs")
    if other in item or not getattr(action, bound) > 0:
        raise ConfigError(f"its bound is `{bound}`, which must be above 0")
    if action.pattern:
        user_regex(action.pattern)
    if selector := action.click or action.wait:
        try:
            Element("a").matches(selector)
        except ValueError as error:
            raise ConfigError(f"{selector!r} is not a CSS selector: {error}") from None
    return action


class RenderSettings(Settings):
    mode: Literal["none", "all", "pattern", "shell"] = setting(
        _MODE,
        "none",
        "Which HTML pages run their JavaScript: none, all, those that match `render.patterns`, "
        "or those that are an empty shell.",
    )
    patterns: tuple[str, ...] = setting(
        _PATTERNS, (), "Regular expressions, searched for in the URL when the mode is `pattern`."
    )
    action_items: tuple[dict[str, Any], ...] = setting(
        _ACTIONS,
        (),
        "What to do in a loaded page, in order: maps with `scroll`, `click` or `wait`, and a "
        "`pattern` for the URL.",
    )
    shell_chars: int = setting(
        "render.shell.max.chars",
        200,
        "A page with a script and no more text than this is an empty shell.",
        minimum=0,
    )
    timeout_s: float = setting(
        "render.timeout.secs",
        30.0,
        "Seconds in the browser for one page. `fetcher.thread.timeout` also limits it.",
        minimum=1,
    )
    quiet_s: float = setting(
        "render.quiet.secs",
        0.5,
        "A loaded page is finished after this long without a request.",
        minimum=0,
    )
    tabs: int = setting(
        "render.concurrency", 2, "Pages rendered at once by each fetcher task.", minimum=1
    )
    max_requests: int = setting(
        "render.max.requests",
        50,
        "Requests that one page may make, counting redirects but not cached files.",
        minimum=0,
    )
    memory_mb: int = setting(
        "render.memory.mb",
        1024,
        "A browser process that grows beyond this many megabytes is killed (on Linux).",
        minimum=256,
    )
    browser_path: str = setting(_BROWSER, "", "The Chromium program. Unset, it is found on PATH.")

    @property
    def enabled(self) -> bool:
        return self.mode != "none"

    @property
    def actions(self) -> list[Action]:
        return list(map(_action, self.action_items))

    def find_browser(self) -> str | None:
        names = (self.browser_path,) if self.browser_path else _BROWSER_NAMES
        return next(filter(None, map(shutil.which, names)), None)

    def problems(self) -> Iterator[Problem]:
        for number, item in enumerate(self.action_items, 1):
            try:
                _action(item)
            except ConfigError as error:
                yield Problem(f"{_ACTIONS}, item {number}: {error}.", key=_ACTIONS)
        has_patterns = self.patterns or any(item.get("pattern") for item in self.action_items)
        if self.mode == "pattern" and not has_patterns:
            yield Problem(f"{_MODE} pattern needs {_PATTERNS}.", key=_MODE)
        for pattern in self.patterns:
            try:
                user_regex(pattern)
            except ConfigError as error:
                yield Problem(f"{_PATTERNS}: {error}.", key=_PATTERNS)

    def check(self) -> Iterator[Problem]:
        """What this machine lacks, and what would be ignored."""
        if self.patterns and self.mode != "pattern":
            message = f"{_PATTERNS} has no effect unless {_MODE} is pattern."
            yield Problem(message, key=_PATTERNS, warning=True)
        if not self.enabled:
            if self.action_items:
                message = f"{_ACTIONS} needs a browser. Set {_MODE} to pattern, shell or all."
                yield Problem(message, key=_ACTIONS)
            return
        try:
            require("playwright", "render", _MODE)
        except MissingExtraError as error:
            yield Problem(str(error), key=_MODE)
        if self.find_browser() is None:
            fix = "Install Chromium (on Debian: apt-get install chromium)"
            if self.browser_path:
                message = f"{_BROWSER}: {self.browser_path} is not a program. {fix} and name it."
                yield Problem(message, key=_BROWSER)
            else:
                yield Problem(f"{_MODE} needs a browser. {fix}, or set {_BROWSER}.", key=_MODE)
