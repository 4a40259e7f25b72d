import asyncio
import os

import pytest

from crawlstore.database import StoreError
from crawlstore.external import s3
from crawlstore.external.s3 import Bucket, S3Settings
from tests.crawlstore.external.driving import document, driving, url
from tests.crawlstore.external.servers import S3, http, on


@pytest.fixture
def bucket(place):
    async def wait_for_server():
        async with driving(place):
            pass

    asyncio.run(wait_for_server())
    return Bucket(S3Settings.read(place.config))


@on(S3)
async def test_pages_share_a_file_however_often_a_flush_is_asked_for(place):
    async with driving(place, {"s3.batch.secs": 0.5}) as driver:
        await driver.acked([driver.offer(document(number))[0] for number in range(10)])
    [name] = place.files()
    assert name.startswith(f"{place.own}/crawl-")
    assert name.endswith(".warc.gz")


@on(S3)
async def test_an_upload_whose_answer_was_lost_leaves_no_second_copy(place):
    class LosesAnswer:
        def __init__(self, client):
            self.client = client

        async def put_async(self, *arguments, **options):
            await self.client.put_async(*arguments, **options)
            raise ConnectionResetError

    async with driving(place) as driver:
        store = driver.bolt._store
        store._client = LosesAnswer(store._client)
        await driver.write(document("a"))
    assert place.titles() == [(url("a"), "Title")]


@on(S3)
def test_an_upload_in_parts_can_be_had_by_a_link_that_expires(place, bucket, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 << 20)
    chunks, key = [os.urandom(1 << 20) for _ in range(12)], f"{place.own}/Zoë's export?.jsonl"
    bucket.upload(key, iter(chunks))
    link = bucket.link(key, 60)
    assert http(link) == b"".join(chunks)
    assert "X-Amz-Expires=60&" in link
    assert "local-secret" not in link
    assert list(place.files()) == [key]


@on(S3)
def test_an_empty_upload_is_an_empty_object(place, bucket):
    bucket.upload(f"{place.own}/empty", [])
    assert place.files() == {f"{place.own}/empty": b""}


@on(S3)
def test_an_upload_that_breaks_off_leaves_the_earlier_object(place, bucket):
    def breaking():
        yield b"half"
        raise LookupError("ours")

    key = f"{place.own}/export"
    bucket.upload(key, [b"earlier"])
    with pytest.raises(LookupError, match="ours"):
        bucket.upload(key, breaking())
    assert place.files() == {key: b"earlier"}


@on(S3)
@pytest.mark.parametrize("key", ["a/../b", "a//b", "a\nb"])
def test_a_bad_key_is_explained(bucket, key):
    with pytest.raises(StoreError, match="s3: "):
        bucket.upload(key, [b"x"])


@pytest.mark.parametrize(
    ("keys", "token"),
    [
        ({"s3.access.key": "mine", "s3.secret.key": "secret"}, None),
        ({"s3.access.key": "mine", "s3.secret.key": "secret", "s3.session.token": "own"}, "own"),
        ({}, "of-the-shell"),
    ],
)
def test_a_session_token_goes_only_with_its_own_key(web, monkeypatch, keys, token):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "shell")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "shell-secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "of-the-shell")
    server = web.site()
    settings = S3Settings.read({"s3.bucket": "crawl", "s3.endpoint": server.url(""), **keys})

    with pytest.raises(FileNotFoundError):
        s3.S3Store(settings).client(retries=0).get("page")

    [request] = server.hits
    assert request.headers.get("x-amz-security-token") == token
    assert f"Credential={keys.get('s3.access.key', 'shell')}/" in request.headers["authorization"]
