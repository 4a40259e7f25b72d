"""Typed and carried fields, where the parser and the page store are on different workers."""

from decimal import Decimal

import yaml

import fluxcrawl
from tests.crawlkit.extraction.test_follow import SHOP, listing
from tests.web import Reply, page, redirect


def test_records_keep_their_types_and_get_the_fields_of_their_list(web, cluster):
    site = web.site(
        {
            "/": Reply(listing("All", Kettle="/old")),
            "/old": redirect("/p/1"),
            "/p/1": page(body="<b>1.299,00 €</b>"),
        }
    )
    cluster.use("services.flux")
    cluster.config["extractors"] = yaml.safe_load(SHOP)
    cluster.manage("pause")
    cluster.inject(site.url())
    others = "spout,partitioner,regulator,fetcher,warc,sitemap,feed,store,status"
    workers = [cluster.start("--components", names) for names in ("parser", others)]
    for worker in workers:
        worker.wait_for_log(" of 2 runs")
    cluster.manage("resume")
    for worker in workers:
        worker.finish()

    expected = [{"list": "All", "name": "Kettle", "price": Decimal("1299.00")}]
    assert repr(list(fluxcrawl.open(cluster.out).records("product"))) == repr(expected)
