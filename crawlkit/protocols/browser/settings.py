"""Which pages are rendered, within what limits, and by which browser."""

import shutil
from collections.abc import Iterator
from typing import Literal

from crawlkit.extras import MissingExtraError, require
from crawlkit.patterns import user_regex
from topology.settings import ConfigError, Problem, Settings, setting

_MODE, _PATTERNS, _BROWSER = "render.mode", "render.patterns", "render.browser.path"
_BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")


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

    def find_browser(self) -> str | None:
        names = (self.browser_path,) if self.browser_path else _BROWSER_NAMES
        return next(filter(None, map(shutil.which, names)), None)

    def problems(self) -> Iterator[Problem]:
        if self.mode == "pattern" and not self.patterns:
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
