"""The files that CONTRIBUTING.md sends a newcomer to exist."""

import re

from tests.command import ROOT
from tests.releases.test_manual import exists

PAGE = ROOT / "CONTRIBUTING.md"


def test_every_path_and_link_leads_somewhere():
    text = PAGE.read_text()
    paths = re.findall(r"`(\w+/[\w/]+\.\w+)`", text) + re.findall(r"\]\(([^)]+)\)", text)

    assert len(paths) > 20
    assert [path for path in paths if not exists(PAGE, path)] == []
