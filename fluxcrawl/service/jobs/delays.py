"""Works out the delay between requests for each of a job's hosts. Run it in a process pool."""

import zlib
from collections.abc import Mapping
from typing import Any

from crawlkit.fetching.politeness import PolitenessSettings
from crawlkit.protocols.http.settings import AgentSettings
from crawlkit.robots.rules import RobotsSettings, Rules
from crawlstore import hosts
from crawlstore.database import reading
from crawlstore.folder import CrawlFolder

# On any port. `;` is the character after `:`.
_ROBOTS = "SELECT body FROM robots WHERE origin = :at OR origin BETWEEN :at || ':' AND :at || ';'"


def delays(root: CrawlFolder, config: Mapping[str, Any], keys: list[str]) -> list[float]:
    """The delay of each queue, from the job's settings and the robots.txt files on this machine."""
    politeness, robots = PolitenessSettings.read(config), RobotsSettings.read(config)
    agent = AgentSettings.read(config).name
    asked: dict[str, float] = {}
    for path in () if robots.skip else root.host_logs():
        with reading(path, hosts.FORMAT_VERSION) as sql:
            origins = ((key, f"{scheme}://{key}") for key in keys for scheme in ("http", "https"))
            for key, origin in origins:
                for (body,) in sql.execute(_ROBOTS, {"at": origin}) if sql else ():
                    rules = Rules(zlib.decompress(body), agent, robots.other_names)
                    if rules.crawl_delay_s is not None:
                        asked[key] = max(asked.get(key, 0), rules.crawl_delay_s)
    return [politeness.delay_for(asked.get(key), politeness.connections_for(key)) for key in keys]
