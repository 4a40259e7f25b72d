"""Exports that come from an external store, or go to S3."""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from crawlstore.external.reading import READABLE, read_visits
from crawlstore.external.s3 import Bucket, S3Settings
from crawlstore.folder import CrawlFolder
from crawlstore.pages import Visit
from flux.validation.validator import read_config
from fluxcrawl.crawling.saved_settings import read_folder_config
from fluxcrawl.errors import UsageError
from fluxcrawl.export.table import choices


def stored_visits(name: str, args: argparse.Namespace) -> Iterator[Visit]:
    if name not in READABLE:
        raise UsageError(f"pages cannot be read from {name!r}. {choices(name, list(READABLE))}")
    settings = READABLE[name].settings_class
    return read_visits(name, read_config(args.conf, args.overrides, [settings]))


def uploader(address: str, args: argparse.Namespace) -> Callable[[Iterable[bytes]], None]:
    bucket, _, key = address.partition("://")[2].partition("/")
    if not (bucket and key) or key.endswith("/"):
        raise UsageError("name the bucket and the file, as in s3://BUCKET/pages.jsonl.gz.")
    overrides = [*args.overrides, f"s3.bucket={json.dumps(bucket)}"]
    folder = CrawlFolder(args.directories[0]) if args.directories else None
    settings = S3Settings.read(read_folder_config(folder, args.conf, overrides, [S3Settings]))
    return partial(Bucket(settings).upload, key)
