"""The folder of a service: its state, its frontier, and an ordinary crawl folder for each job."""

from collections.abc import Mapping
from typing import Any, Self

from crawlstore.folder import CrawlFolder, FolderSettings


class ServiceFolder:
    """The paths of the files in a service's folder."""

    def __init__(self, root: CrawlFolder) -> None:
        self.root = root
        """Holds the lock, the frontier, and what the shared fetcher knows of hosts."""
        self.state_file = root.path / "service.sqlite"
        self.key_file = root.path / "secret.key"
        self.origin = root.path / "origin.json"
        """On Kafka, in place of `state_file`: says which service this folder belongs to."""
        self.replica = root.path / "replica.sqlite"
        self.jobs = root.path / "jobs"

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        return cls(FolderSettings.read(config).folder)

    def job(self, job_id: str) -> CrawlFolder:
        return CrawlFolder(self.jobs / job_id)
