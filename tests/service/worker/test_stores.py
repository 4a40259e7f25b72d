"""The bolts that an operator adds to a service's flux: a real Redis, and the live index."""

from tests.command import fluxcrawl
from tests.crawlstore.external.servers import Redis, service
from tests.service.serving import Service
from tests.web import flat_site

FLUX = """
name: stored
includes: [{file: /crawler.flux, resource: true}]
bolts:
  - {id: cache, className: bolts.RedisBolt}
  - {id: index, className: bolts.SearchIndexBolt}
streams:
  - {from: parser, to: cache, grouping: {type: SHUFFLE}}
  - {from: parser, to: index, grouping: {type: GLOBAL}}
"""


def test_a_job_writes_to_the_stores_that_it_names_and_to_its_own_index(tmp_path, site):
    (tmp_path / "own.flux").write_text(FLUX)
    named, unnamed, elsewhere = (site(flat_site(1)) for _ in range(3))
    with service("redis", tmp_path / "redis") as server:
        usual, own = Redis(server), Redis(server)
        flags = "--flux", tmp_path / "own.flux"
        with Service(tmp_path / "service", *flags, config=usual.settings()) as serving:
            jobs = [
                serving.api.create(named.url(), stores=["cache"]),
                serving.api.create(unnamed.url()),
                serving.api.create(elsewhere.url(), stores=["cache"], config=own.settings()),
            ]
            for job in jobs:
                serving.api.wait_for(job)
        for place, source in ((usual, named), (own, elsewhere)):
            assert place.titles() == [(source.url(), "Front"), (source.url("/p0"), "/p0")]
    found = fluxcrawl("search", tmp_path / "service" / "jobs" / jobs[1], "Front").stdout
    assert unnamed.url() in found
    assert named.url() not in found
