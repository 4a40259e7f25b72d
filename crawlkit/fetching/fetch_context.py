"""The settings, robots.txt rules and ban state that a URL is fetched with.

A crawl has one such context. The service has one for each job, so that jobs never share a login.
"""

from collections.abc import Callable

from crawlkit.discovery.robots_sitemaps import RobotsSitemaps
from crawlkit.discovery.settings import SitemapSettings
from crawlkit.discovery.usual_sitemap import UsualSitemaps
from crawlkit.fetching.bans import Ban
from crawlkit.fetching.host_backoff import BackoffSettings
from crawlkit.fetching.politeness import PolitenessSettings
from crawlkit.fetching.rate_limits import WorkerRateSettings
from crawlkit.fetching.response_handling import ResponseHandler, ResponseSettings
from crawlkit.links.scope import ScopeSettings
from crawlkit.revisits.scheduling import RetrySettings
from crawlkit.robots.rules import RobotsArchive, RobotsCache, RobotsSettings
from topology.settings import Settings, group, setting


class FetchSchedulerSettings(Settings):
    max_waiting: int = setting(
        "fetcher.max.queue.size",
        -1,
        "URLs that wait for one host before more are handed back; -1 leaves it to their time.",
        minimum=-1,
    )
    politeness: PolitenessSettings = group(PolitenessSettings)
    robots: RobotsSettings = group(RobotsSettings)
    backoff: BackoffSettings = group(BackoffSettings)
    rates: WorkerRateSettings = group(WorkerRateSettings)
    retries: RetrySettings = group(RetrySettings)
    sitemaps: SitemapSettings = group(SitemapSettings)
    scope: ScopeSettings = group(ScopeSettings)
    responses: ResponseSettings = group(ResponseSettings)


class FetchContext:
    """All the state that one job must not share with another.

    Contexts share only each host's queue and pace.
    """

    def __init__(
        self,
        settings: FetchSchedulerSettings,
        agent: str,
        robots: RobotsArchive,
        on_ban: Callable[[str, Ban], None],
    ) -> None:
        self.settings = settings
        self.robots_cache = RobotsCache(settings.robots, agent, settings.retries.quick_s, robots)
        self.responses = ResponseHandler(settings.responses, on_ban)
        self.robots_sitemaps = RobotsSitemaps(settings.sitemaps)
        self.usual_sitemaps = UsualSitemaps(settings.sitemaps, settings.scope.max_depth)
        self.withdrawn = False
        """While this is set, the context's URLs go back to the frontier unfetched."""
