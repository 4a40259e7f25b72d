"""Requisites and large files, where the fetcher and the archive are on different workers."""

import random

from tests.command import fluxcrawl
from tests.web import Reply, page


def test_a_large_requisite_never_goes_through_kafka(web, cluster, tmp_path):
    film = random.Random(1).randbytes(12 << 20)
    cdn = web.site({"/v.mp4": Reply(film, content_type="video/mp4")})
    site = web.site({"/": page("/a", "/b", body=f"<video src={cdn.url('/v.mp4')}></video>")})
    cluster.use("services.flux")
    cluster.config |= {"crawl.requisites": True, "crawl.max.pages": 1}
    cluster.folders = []
    cluster.manage("pause")
    cluster.inject(site.url())
    others = "spout,partitioner,regulator,warc,sitemap,feed,parser,store,status"
    workers = [cluster.start("--components", names) for names in ("fetcher", others)]
    for worker in workers:
        worker.wait_for_log(" of 2 runs")
    cluster.manage("resume")
    for worker in workers:
        worker.finish()

    fluxcrawl("export", *cluster.folders, "--mirror", tmp_path / "mirror")

    assert (site.paths, cdn.paths) == (["/"], ["/v.mp4"])
    assert next(tmp_path.glob("mirror/*/v.mp4")).read_bytes() == film
    assert sum(file.stat().st_size for file in cluster.folders[1].glob("warc/*")) < 1 << 20
