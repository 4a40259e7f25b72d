import importlib
import inspect
import pickle
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import bolts
import flux
import topology
from flux.loading import classes
from flux.loading.classes import load_class
from tests.flux.conftest import GRAPH


def load(name):
    return load_class(name, [Path.cwd()])


def test_python_paths(project):
    assert load("topology.Bolt") is load("topology.components:Bolt") is topology.Bolt


def test_an_entry_point(project, monkeypatch):
    project.write("site/acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    points = "[fluxcrawl.components]\nacme-bolt = topology:Bolt\n"
    project.write("site/acme-1.dist-info/entry_points.txt", points)
    monkeypatch.syspath_prepend(Path("site").resolve())
    assert load("acme-bolt") is topology.Bolt


@pytest.mark.parametrize("is_package", [True, False])
def test_a_users_bolts_folder_and_ours_live_side_by_side(project, monkeypatch, is_package):
    monkeypatch.setattr(bolts, "Stock", topology.Bolt, raising=False)
    monkeypatch.setattr(bolts, "shared", "ours", raising=False)
    if is_package:
        project.write("bolts/__init__.py", "")
    project.write("bolts/shared.py", "class Base: pass")
    project.write("json/data.txt", "not code")
    project.write(
        "bolts/mine.py",
        """
        import json
        import bolts.shared
        import parts
        from bolts import Stock, shared
        from .shared import Base

        class Mine(Stock):
            found = bolts.shared.Base, shared.Base, Base, parts.Word, json.dumps(1)
        """,
    )
    mine, base = load("bolts.mine.Mine"), load("bolts.shared.Base")
    assert mine.found == (base, base, base, load("parts.Word"), "1")
    assert mine.__base__ is load("bolts.Stock") is topology.Bolt
    assert importlib.import_module("bolts") is bolts
    assert not {"parts", "bolts.mine"} & sys.modules.keys()


def test_a_file_named_like_a_package_that_it_imports(project):
    project.write("topology.py", "from topology import Bolt\nclass Mine(Bolt): pass")
    assert load("topology.Mine").__base__ is topology.Bolt


def test_a_file_that_is_importable_anyway_is_not_loaded_twice():
    checkout = Path(topology.__file__).parent.parent
    assert load_class("topology.components.Bolt", [checkout]) is topology.Bolt


def test_two_projects_keep_their_files_apart(project):
    for name in "ab":
        project.write(f"{name}/own.py", f"class Own: name = {name!r}")
    assert [load_class("own.Own", [Path(name)]).name for name in "ab"] == ["a", "b"]


def test_a_users_class_is_the_same_everywhere(project):
    count = load("parts.Count")
    assert count is load("parts:Count")
    assert typing.get_type_hints(count.process) == {"word": load("parts.Word")}
    assert inspect.get_annotations(count, eval_str=True) == {
        "settings": load("parts.CountSettings")
    }
    script = (
        "import pickle, sys; from flux.loading.building import build;"
        "bolt = build(pickle.load(sys.stdin.buffer)).node('count').make();"
        "print(type(bolt).__module__, {'bolts', 'importlib.metadata'} & set(sys.modules))"
    )
    worker = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps(project.read()),
        cwd=Path(flux.__file__).parent.parent,
        capture_output=True,
        check=True,
    )
    assert worker.stdout.decode().split() == [count.__module__, "set()"]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def broken(:", "SyntaxError"),
        ("import not_installed", "No module named 'not_installed'"),
        ("from parts import Gone", "cannot import name 'Gone' from 'parts'"),
        ("None.attribute", "AttributeError"),
        ("raise SystemExit(3)", "SystemExit: 3"),
    ],
)
def test_a_broken_file_is_reported_once_at_its_own_line(project, code, message):
    project.write("bad.py", f"# first line\n{code}\n")
    [error] = project.errors(GRAPH.replace("parts.", "bad."))
    assert error.startswith("bad.py:2: ")
    assert message in error


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("parts.Cuont", "Did you mean 'parts.Count'?"),
        ("Count", "Did you mean 'parts.Count'?"),
        ("parts.setting", "is not a class"),
        ("../x.Y", "there is no class '../x.Y'"),
        ("parts.Words", "is a spout, not a bolt. List it under 'spouts'."),
        ("parts.First", "Derive it from topology.Bolt."),
        ("com.acme.MyBolt", "Java class"),
        ("com.digitalpebble.stormcrawler.sql.IndexerBolt", "no counterpart in fluxcrawl"),
        ("org.apache.stormcrawler.sql.persistence.SQLSpout", "stormcrawler.urlfrontier.Spout"),
        ("org.apache.stormcrawler.bolt.FetchBolt", "'org.apache.stormcrawler.bolt.FetcherBolt'?"),
    ],
)
def test_a_wrong_class_name_is_one_error(project, name, message):
    [error] = project.errors(GRAPH.replace("parts.Count", name))
    assert error.startswith("t.flux:6: ")
    assert message in error


def test_only_a_users_module_counts_as_foreign_code(project, monkeypatch):
    monkeypatch.setattr(classes, "_foreign", set())
    project.write("alias.py", "from bolts import FeedBolt")

    classes.load_class("org.apache.stormcrawler.bolt.FeedParserBolt", [Path()])
    assert not classes.has_loaded_foreign_code()
    classes.load_class("alias.FeedBolt", [Path()])
    assert classes.has_loaded_foreign_code()
