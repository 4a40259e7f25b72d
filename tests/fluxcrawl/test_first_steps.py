"""What someone meets who has installed the wheel, and has no checkout."""

from fluxcrawl.cli import make_parser
from tests.command import ROOT, fluxcrawl


def test_a_shipped_file_stands_in_only_for_one_that_is_missing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    conf, flux = "configs/examples/products.yaml", "configs/examples/mentions.flux"
    (tmp_path / "configs/examples").mkdir(parents=True)
    (tmp_path / conf).touch()

    words = ["crawl", "--flux", flux, "--conf", conf, "--conf", "configs/unknown.yaml"]
    args = make_parser("crawl").parse_args(words)

    assert args.flux == ROOT / flux
    assert [str(conf_file) for conf_file in args.conf] == [conf, "configs/unknown.yaml"]


def test_check_without_a_flux_file_checks_settings_against_the_standard_one(tmp_path):
    shown = fluxcrawl("check", "--conf", "configs/examples/markdown.yaml", cwd=tmp_path).stdout

    assert "bolts.FetcherBolt" in shown
    assert "examples/markdown.yaml" in shown


def test_a_wrong_start_shows_what_can_be_typed():
    assert "crawl from seed URLs" in fluxcrawl(expect=2).stderr
    assert "[--depth N]" in fluxcrawl("crawl", "--dept", "2", expect=2).stderr
    assert "fluxcrawl export crawl" in fluxcrawl("export", expect=2).stderr
