from typing import Literal

import pytest

from topology import Settings, setting
from topology.config import EngineSettings
from topology.settings import SettingsError, group, split_address


class Sample(Settings):
    count: int = setting("a.count", 3, "", minimum=1, maximum=9)
    ratio: float | None = setting("a.ratio", None, "")
    on: bool = setting("a.on", False, "")
    name: str = setting("a.name", "", "")
    mode: Literal["byHost", "byIP"] = setting("a.mode", "byHost", "")
    delays: tuple[int, ...] = setting("a.delays", (), "", minimum=0)
    custom: dict[str, int] = setting("a.custom.*", {}, "")
    pin: int = setting("a.pin", 0, "", secret=True)
    engine: EngineSettings = group(EngineSettings)


def test_values_are_read_as_people_write_them():
    config = {"A.Count": "4", "a.ratio": 1, "a.on": "true", "a.name": 7, "a.mode": "BYIP"}
    config |= {"a.delays": 5, "a.custom.x": "2", "topology.workers": 2, "a.pin": None}
    assert Sample.read(config) == Sample(
        count=4,
        ratio=1.0,
        on=True,
        name="7",
        mode="byIP",
        delays=(5,),
        custom={"a.custom.x": 2},
        engine=EngineSettings(workers=2),
    )
    assert Sample.read({}) == Sample()


def test_all_bad_values_are_reported_together():
    config = {"a.count": 10, "a.ratio": "nan", "a.mode": "x", "a.delays": [1, -1]}
    with pytest.raises(SettingsError) as caught:
        Sample.read(config | {"a.pin": "hunter2", "topology.workers": True})
    assert str(caught.value).splitlines() == [
        "a.count must be at least 1 and at most 9, not 10.",
        "a.ratio must be a number, not 'nan'.",
        "a.mode must be one of byHost, byIP, not 'x'.",
        "a.delays must be at least 0, not [1, -1].",
        "a.pin must be a whole number.",
        "topology.workers must be a whole number, not True.",
    ]


def test_a_secret_is_not_shown():
    assert "1234" not in repr(Sample(pin=1234))


def test_an_address_is_loopback_unless_named():
    assert split_address("9100") == split_address(":9100") == ("127.0.0.1", 9100)
    assert split_address("[::1]:80") == ("::1", 80)
    for bad in ("host", "host:65536", "host:-1"):
        with pytest.raises(SettingsError, match="is not an address"):
            EngineSettings.read({"metrics.address": bad})
