"""Workers on Kafka agree on the time, though the system's clock was set between their starts."""

from tests.command import fetched
from tests.gate import GrowingSite
from tests.stepped_clock import SteppedClock


def test_a_worker_that_joins_after_a_step_takes_the_others_tuples(web, cluster, tmp_path):
    system, sites = SteppedClock(tmp_path / "clock"), [web.site() for _ in range(6)]
    growing = [GrowingSite(site, 3) for site in sites]
    cluster.folders, cluster.config["fetcher.server.delay"] = [], 0.1
    [first] = cluster.start_together([site.url() for site in sites], 1, env=system.env)
    web.wait_until(lambda: all(site.paths for site in sites))

    system.set(3600)
    late = cluster.start(env=system.env)
    late.wait_for_log(" of 2 runs")
    counts = [len(site.paths) for site in sites]
    web.wait_until(lambda: all(len(s.paths) > n + 2 for s, n in zip(sites, counts, strict=True)))

    for site in growing:
        site.stop()
    for worker in (first, late):
        assert "not finished in time" not in worker.finish()
    assert fetched(*cluster.folders) == {site.url(path) for site in sites for path in site.pages}
