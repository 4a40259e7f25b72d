"""Which flux files can serve jobs, and the stores that they offer."""

from dataclasses import replace

import pytest

import flux
from flux.files import resource
from fluxcrawl.service.worker import wiring
from fluxcrawl.service.worker.wiring import offered_stores
from tests.command import ROOT


def standard(without=None):
    document = flux.read_flux(resource("crawler.flux"))
    members = {name: member for name, member in document.members.items() if name != without}
    return replace(document, members=members)


def test_the_standard_topology_can_serve_with_or_without_its_reuse():
    served = wiring.with_reuse(standard())
    assert wiring.problems(standard()) == wiring.problems(served) == []
    assert {edge.source for edge in served.streams if edge.target == "fetcher"} == {"reuse"}
    assert wiring.with_reuse(served) == served


@pytest.mark.parametrize(
    ("missing", "named"),
    [
        ("spout", "FrontierSpout"),
        ("store", "PageStoreBolt"),
        ("fetcher", "FetcherBolt"),
        ("status", "StatusUpdaterBolt"),
    ],
)
def test_a_missing_component_is_named(missing, named):
    (problem,) = wiring.problems(standard(without=missing))
    assert named in problem


def test_several_frontiers_are_refused():
    config = {"urlfrontier.address": ["127.0.0.1:1", "127.0.0.1:2"]}
    (problem,) = wiring.problems(standard().with_config(config))
    assert "one frontier" in problem


def test_store_bolts_are_offered_by_their_ids():
    document = flux.read_flux(ROOT / "configs/examples/stores.flux")
    assert offered_stores(document) == {"mongodb": ["mongodb"], "s3": ["s3"]}
    assert offered_stores(standard()) == {}
