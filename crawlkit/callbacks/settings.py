"""The settings that name a user's function."""

from topology.settings import Settings, setting

KEY, CODE_KEY = "crawl.parse", "crawl.parse.code"


class CallbackSettings(Settings):
    entry: str | None = setting(
        KEY,
        None,
        "Your function for the seeds, as `shop.py:login` or `package.module:login`. Only what it "
        "yields is followed.",
    )
    code: str | None = setting(
        CODE_KEY,
        None,
        "How `fluxcrawl.crawl` hands that function to the workers. It is never stored.",
        secret=True,
    )
