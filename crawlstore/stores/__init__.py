"""The external stores. A driver is imported only when its store is opened."""

from crawlstore.stores.reading import READABLE, read_visits
from crawlstore.stores.s3 import Bucket, S3Settings

__all__ = ["READABLE", "Bucket", "S3Settings", "read_visits"]
