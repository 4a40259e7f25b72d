"""S3: WARC files and exports."""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

from crawlkit.metadata import STREAMED_BYTES
from crawlkit.records import Page
from crawlstore.database import StoreError
from crawlstore.external.interface import ExternalStore, OutageError, StoreSettings, must_be
from crawlstore.external.items import StoreItem, key_of
from crawlstore.warc.records import info_record, response_record
from topology.settings import Problem, setting

PART_BYTES = 16 << 20
"""An upload has at most 10,000 parts, and so 160 GB."""
LONGEST_LINK_S = 7 * 86_400

_STATUS = re.compile(r"status code: (\d+)")
_COMPLAINT = re.compile(r"<Code>(.*?)</Code>.*?<Message>(.*?)</Message>", re.DOTALL)


class S3Settings(StoreSettings):
    bucket: str = setting("s3.bucket", "", "A bucket that exists.")
    prefix: str = setting("s3.prefix", "warc/", "What the names of WARC files start with.")
    endpoint: str | None = setting("s3.endpoint", None, "The URL of a server other than Amazon's.")
    region: str | None = setting("s3.region", None, "Unset, it is `$AWS_REGION` or us-east-1.")
    access_key: str | None = setting(
        "s3.access.key", None, "Unset, it is `$AWS_ACCESS_KEY_ID`.", secret=True
    )
    secret_key: str | None = setting(
        "s3.secret.key", None, "Unset, it is `$AWS_SECRET_ACCESS_KEY`.", secret=True
    )
    session_token: str | None = setting(
        "s3.session.token",
        None,
        "For temporary keys. Unset, it is `$AWS_SESSION_TOKEN` if the access key is "
        "`$AWS_ACCESS_KEY_ID`.",
        secret=True,
    )
    batch_s: float = setting(
        "s3.batch.secs",
        1.0,
        "Seconds to gather pages for one WARC file. More gives larger files, and slower hosts.",
        minimum=0,
    )

    @property
    def keys(self) -> dict[str, str]:
        """The access keys.

        They are always passed, or the client would look for a metadata server.
        """
        return {
            "access_key_id": self.access_key or os.environ.get("AWS_ACCESS_KEY_ID", ""),
            "secret_access_key": self.secret_key or os.environ.get("AWS_SECRET_ACCESS_KEY", ""),
        }

    @property
    def token(self) -> str | None:
        """A session token is valid only with the access key that it was issued with."""
        same_key = self.keys["access_key_id"] == os.environ.get("AWS_ACCESS_KEY_ID")
        return self.session_token or (same_key and os.environ.get("AWS_SESSION_TOKEN")) or None

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(r"[\w.-]+", self.bucket, re.ASCII):
            yield must_be("s3.bucket", "the name of a bucket, without s3:// or a path")
        if self.endpoint and not re.fullmatch(r"https?://[\w.:/\[\]-]+", self.endpoint, re.ASCII):
            yield must_be("s3.endpoint", "a URL such as http://localhost:8333, with no password")
        if self.region and not re.fullmatch(r"[\w-]+", self.region, re.ASCII):
            yield must_be("s3.region", "a name such as eu-west-1")
        if not all(self.keys.values()):
            yield must_be("s3.access.key", "set, with s3.secret.key, here or in the environment")
        elif not all(re.fullmatch(r"[!-~]+", key) for key in self.keys.values()):
            yield must_be("s3.access.key", "free of spaces and line breaks, as must s3.secret.key")
        if not re.fullmatch(r"[!-~]*", self.token or ""):
            yield must_be("s3.session.token", "free of spaces and line breaks")


class S3Store(ExternalStore[S3Settings]):
    """Uploads each batch of pages as a WARC file, since an object cannot be appended to."""

    name, driver = "s3", "obstore"
    settings_class = S3Settings
    largest_item = 1 << 30
    largest_write = 64 << 20
    _unconfirmed: str | None = None

    def item(self, document: Page, crawl_id: str, time: float) -> StoreItem:
        url = document.url
        if STREAMED_BYTES in document.metadata:  # Only the crawl folder has all of it.
            document = document.replace(content=document.content, truncated="length")
        return StoreItem(key_of(crawl_id, url), url, crawl_id, time, response_record(document))

    def client(self, *, retries: int) -> Any:
        from obstore.store import S3Store as Client

        given = {"endpoint": self.settings.endpoint, "region": self.settings.region}
        config: Any = {name: value for name, value in given.items() if value}
        # Given only keys, the client would add any session token that is in the environment.
        login: Any = self.settings.keys | {"token": self.settings.token, "expires_at": None}
        return Client(
            self.settings.bucket,
            config=config,
            credential_provider=lambda: login,
            client_options={"allow_http": True, "timeout": timedelta(minutes=5)},
            retry_config={"max_retries": retries},
        )

    async def connect(self) -> None:
        self._client = self.client(retries=0)
        # An empty listing. Only the answer to that tells a missing bucket from a wrong key.
        await self._client.list_with_delimiter_async(f"{self.settings.prefix}probe")

    async def write(self, items: list[StoreItem]) -> dict[str, str]:
        from obstore.exceptions import NotFoundError, PermissionDeniedError

        # A failed upload may have arrived all the same, and its pages are about to come again.
        # Its name is not reused: it could arrive later still, and replace pages that were acked.
        if self._unconfirmed:
            with contextlib.suppress(FileNotFoundError, NotFoundError, PermissionDeniedError):
                await self._client.delete_async(self._unconfirmed)
        timestamp = time.strftime("%Y%m%d%H%M%S", time.gmtime())
        name = f"crawl-{timestamp}-{secrets.token_hex(8)}.warc.gz"
        self._unconfirmed = self.settings.prefix + name
        records = b"".join([info_record(name), *(item.value or b"" for item in items)])
        await self._client.put_async(self._unconfirmed, records, use_multipart=False)
        self._unconfirmed = None
        return {}

    def classify(self, error: Exception) -> type[StoreError] | None:
        from obstore.exceptions import BaseError, InvalidPathError

        text = str(error)
        if isinstance(error, InvalidPathError) or "Could not parse path" in text:
            return StoreError
        if not isinstance(error, BaseError | FileNotFoundError):
            return None
        status = int(found[1]) if (found := _STATUS.search(text)) else 0
        passing = status in (408, 409, 429) or "RequestTimeout" in text
        wrong_region = "redirect without LOCATION" in text
        return StoreError if wrong_region or (300 <= status < 500 and not passing) else OutageError

    def describe(self, error: Exception) -> str:
        text = str(error).partition("\n\nDebug source")[0]
        if found := _COMPLAINT.search(text):
            return f"bucket {self.settings.bucket}: {found[2].rstrip('.')} ({found[1]})"
        return text


class Bucket:
    """Uploads exports.

    Its calls block, so async code must use a thread. They raise `StoreError`.
    """

    def __init__(self, settings: S3Settings) -> None:
        self._store = S3Store(settings)
        with self._store.explained():
            self._client = self._store.client(retries=5)

    def upload(self, key: str, chunks: Iterable[bytes]) -> None:
        """Stream an object. It appears whole, or not at all if `chunks` raises."""
        failure: list[BaseException] = []

        def watched() -> Iterator[bytes]:
            try:
                yield from chunks
            except BaseException as error:
                failure.append(error)  # The client would report it as one of its own.
                raise

        try:
            with self._store.explained():
                self._client.put(key, watched(), chunk_size=PART_BYTES, max_concurrency=2)
        finally:
            if failure:
                raise failure[0]

    def link(self, key: str, valid_s: float) -> str:
        """A URL from which anyone can download the object, until it expires."""
        from obstore import sign

        if not 1 <= valid_s <= LONGEST_LINK_S:
            raise ValueError("a link is valid for between a second and seven days")
        with self._store.explained():
            return str(sign(self._client, "GET", key, timedelta(seconds=valid_s)))
