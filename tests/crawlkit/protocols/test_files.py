import os

import pytest

from crawlkit.urls import normalize
from tests.crawlkit.protocols.conftest import fetch


@pytest.fixture
def read(tree):
    config = {"file.protocol.root": str(tree)}
    return lambda path, **request: fetch(normalize(tree.as_uri() + path), config, **request)


async def test_files_answer_as_a_web_server_would(read, tree):
    notes, cut = await read("/notes.txt", limit_bytes=10), await read("/notes.txt", limit_bytes=4)

    assert (notes.content, notes.truncated) == (b"some notes", "")
    assert notes.header("content-type") == "text/plain"
    assert (cut.content, cut.truncated) == (b"some", "length")
    assert (await read("/notes.txt", metadata={"http.content.limit": ["2"]})).content == b"so"
    assert (await read("/docs")).header("location") == f"{tree.as_uri()}/docs/"
    assert (await read("/gone")).http_status == 404
    assert (await read("/notes.txt/x")).http_status == 404
    assert (await read("/", limit_bytes=50)).truncated == "length"
    assert b"&lt;b&gt;" in (await read("/docs/deep/")).content


async def test_nothing_outside_the_root_and_no_special_file_is_read(read, tree):
    beside = tree.with_name("tree-private")
    beside.mkdir()
    (beside / "secret").write_text("secret")
    (tree / "door").symlink_to(beside)
    (tree / "window").symlink_to(beside / "secret")
    (tree / "loop").symlink_to("loop")
    os.mkfifo(tree / "pipe")
    expected = {
        "-private/secret": 403,
        "-private/missing": 403,
        "/../tree-private/secret": 403,
        "/%2e%2E/tree-private/secret": 403,
        "/..%2Ftree-private%2Fsecret": 404,
        "/notes.txt%00": 404,
        "/door/": 403,
        "/door/secret": 403,
        "/window": 403,
        "/loop": 403,
        "/pipe": 403,
    }

    pages = {path: await read(path) for path in expected}

    assert {path: page.http_status for path, page in pages.items()} == expected
    assert not any(page.content for page in pages.values())
