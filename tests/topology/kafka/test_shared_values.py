"""Trap budgets and exact duplicates, among workers that have a folder each."""

from tests.command import export
from tests.web import Reply, page


def test_a_trap_has_one_budget_and_a_mirror_one_original(web, cluster):
    mirrors = [web.site({"/": page(body="The same bytes")}) for _ in range(8)]
    trap = web.site({"/robots.txt": Reply("")})
    trap.default = lambda request: page(f"/stats?n={int(request.path.partition('=')[2]) + 1}")
    cluster.use("services.flux")
    cluster.config |= {"content.duplicates": "exact", "traps.max.variations": 40}
    cluster.folders = []
    cluster.manage("pause")
    cluster.inject(trap.url("/stats?n=0"), *(site.url() for site in mirrors))
    # The pages of every host are dealt out to both parsers, and each has an updater beside it.
    workers = [cluster.start("--components", "spout,partitioner,fetcher,warc,regulator")]
    workers += (cluster.start("--components", "sitemap,feed,parser,store,status") for _ in "ab")
    for worker in workers:
        worker.wait_for_log(" of 3 runs")
    cluster.manage("resume")
    for worker in workers:
        worker.finish()

    parsers = cluster.folders[1:]
    assert all(sum("/stats" in url for url in export(folder)) >= 5 for folder in parsers)
    assert 40 < sum("/stats" in path for path in trap.paths) <= 50
    rows = export(*parsers)
    originals = {rows[site.url()]["duplicate_of"] or site.url() for site in mirrors}
    assert len(originals) == 1
