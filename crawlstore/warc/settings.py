"""The settings that the WARC bolt shares with the fetcher, which archives large files itself."""

from crawlkit.links.requisites import RequisiteSettings
from crawlstore.folder import FolderSettings
from crawlstore.warc.deduplication import Deduplicator
from topology.settings import group, setting

WITH_REQUISITES_BYTES = 4 << 30


class ArchiveSettings(FolderSettings):
    deduplicate: bool = setting(
        "warc.deduplicate", True, "Write a revisit record for a body that is archived already."
    )
    large_limit: int | None = setting(
        "warc.content.limit",
        None,
        "A body beyond `http.content.limit` is streamed to a WARC file, up to this many bytes. "
        "Unset, it is 4 GiB with `crawl.requisites`, and else 0, which streams none.",
        minimum=0,
    )
    large_timeout_s: float = setting(
        "warc.content.timeout.secs", 7200.0, "Seconds that such a body may take.", minimum=1
    )
    requisites: RequisiteSettings = group(RequisiteSettings)

    @property
    def large_bytes(self) -> int:
        usual = WITH_REQUISITES_BYTES if self.requisites.enabled else 0
        return usual if self.large_limit is None else self.large_limit

    def index(self, *, in_folder: bool = True) -> Deduplicator:
        """Where files may be deleted or moved away one by one, each keeps its own originals."""
        expire = in_folder and self.retention.archives.is_set
        are_kept = in_folder and self.restore_archives and not expire
        return Deduplicator(
            self.folder.bodies, repeats=self.deduplicate, across_files=are_kept, files_expire=expire
        )
