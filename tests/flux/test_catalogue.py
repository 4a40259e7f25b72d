from pathlib import Path

import pytest

import bolts
import flux
from flux import settings_reference
from flux.loading.classes import load_class
from flux.validation.description import describe
from tests.flux.conftest import PARTS


@pytest.fixture
def new_stock_bolt(project, monkeypatch):
    """A stock bolt that the topology does not use, and that honours one more upstream key."""
    code = PARTS.replace("count.label", "urlbuffer.class").replace("count.", "stock.")
    project.write("stock.py", code)
    monkeypatch.setattr(bolts, "New", load_class("stock.Count", [Path()]), raising=False)
    monkeypatch.setattr(bolts, "__all__", ["New"], raising=False)


def test_keys_of_stock_components_are_known(project, new_stock_bolt):
    document = project.configured("stock.limit: 1", "urlbuffer.class: x", "stock.login: hunter2")
    assert flux.validate(document) == []
    assert "hunter2" not in describe(document)
    assert "Did you mean 'stock.limit'?" in project.errors(project.configured("stock.limt: 1"))[0]


def test_the_reference_follows_the_declarations(new_stock_bolt):
    honoured, rest = settings_reference.render().split(
        "## StormCrawler settings that are not honoured"
    )
    assert "## stock\n" in honoured
    assert "| `stock.limit` | a whole number, at least 1 | `5` | Most words. |" in honoured
    assert "| `stock.weight.*` | a whole number | none | By word. |" in honoured
    assert "`topology.workers`" in honoured
    assert "`urlbuffer.class`" not in rest
    assert "`okhttp.protocol.connection.pool`" in rest
    assert "`topology.kryo.*`" in rest


@pytest.mark.parametrize("package", ["org.apache", "com.digitalpebble"])
def test_a_stormcrawler_name_means_ours_whatever_is_beside_the_file(project, monkeypatch, package):
    monkeypatch.setattr(bolts, "FetcherBolt", type("FetcherBolt", (), {}), raising=False)
    project.write("bolts/__init__.py", "class FetcherBolt: pass")
    name = f"{package}.stormcrawler.bolt.SimpleFetcherBolt"
    assert load_class(name, [Path()]) is bolts.FetcherBolt
