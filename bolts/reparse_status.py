"""Takes the status updater's place while a crawl parses its stored pages again."""

from bolts.link_follower import FollowerSettings
from bolts.stdout import DummyStatusBolt
from crawlkit import metadata as keys
from crawlkit.links.shortest_paths import distance
from crawlkit.metadata import FrontierLocation
from crawlkit.records import Outlinks, Postponed, StatusUpdate
from crawlstore.database import StoreError
from crawlstore.link_log import LinkLog, LinkLogEntry
from frontier_client import DEFAULT_CRAWL
from topology import Ticket
from topology.batching import Batcher


class ReparseStatusBolt(DummyStatusBolt):
    """Writes links only to the link log, to be judged afterwards, and never to the frontier."""

    settings: FollowerSettings
    fatal_errors = (StoreError,)

    async def open(self) -> None:
        self._log = LinkLog(self.settings.folder.folder.link_log, sync=True)
        self._entries = Batcher("outlinks", self._log.append, self.context, size=200)

    def accept(self, item: StatusUpdate | Outlinks | Postponed, ticket: Ticket) -> None:
        if isinstance(item, Outlinks):
            home = FrontierLocation.of(item.metadata)
            metadata = {
                key: values for key, values in item.metadata.items() if key != keys.REPARSED
            }
            entry = LinkLogEntry(
                home.crawl_id if home else DEFAULT_CRAWL,
                item.replace(metadata=metadata),
                distance(metadata, self.settings.links.scope.max_depth),
                visit=ticket.deadline,
            )
            self._entries.add(entry, ticket.ack)
        elif isinstance(item, Postponed):
            ticket.ack()  # A request for more of a sitemap, which an archive cannot answer.
        else:
            super().accept(item, ticket)

    def flush(self) -> None:
        self._entries.flush()

    async def close(self) -> None:
        await self._entries.close()
        self._log.close()
