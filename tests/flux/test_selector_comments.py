"""A selector of which YAML would drop a part is refused."""

import pytest

from flux.errors import Location
from flux.loading.yaml_syntax import parse


def diagnostics(text):
    parse(text, Location("file", 1), found := [])
    return [(diagnostic.at.line, diagnostic.warning) for diagnostic in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("extractors:\n  é:\n    each: .café #item\n", [(3, False)]),
        ("extractors:\n  a:\n    fields:\n      b: h2\n      c: div #price b\n", [(5, False)]),
        ("textextractor.include.pattern:\n  - main\n  - #content\n", [(3, False)]),
        ("textextractor.exclude.tags: #ads\n", [(1, False)]),
        ("http.basicauth.password: #secret\n", [(1, True)]),
        ("extractors: #mine\n  a:\n    each: li # Rows.\n    fields: {b: '#b'} #ok\n", []),
        ("fetcher.server.delay: 1 #seconds\n", []),
    ],
)
def test_a_hash_that_may_belong_to_the_value(text, expected):
    assert diagnostics(text) == expected
