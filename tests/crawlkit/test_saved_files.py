"""Files as people save them give what a clean file gives, or a message that names the cause."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

import flux
from crawlkit.discovery.focus import Focus, FocusSettings
from crawlkit.extraction.stage import Extraction, ExtractionSettings
from crawlkit.links.filters.conditions import url_condition
from crawlkit.links.filters.content import ContentFilter, ContentFilterSettings
from crawlkit.records import Document, Outlinks
from crawlkit.seeds.files import seed_lines
from crawlkit.seeds.lines import parse_seed
from crawlkit.stormcrawler.url_filters import FilterChain
from flux.files import resource
from tests.command import FAST, ROOT, fetched, fluxcrawl
from tests.web import page
from topology.settings import ConfigError

SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le": lambda text: text.encode("utf-16-le"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "blank lines": lambda text: (text.replace("\n", "\n\n") + " \n").encode(),
}
ALONE = [*FAST, "-c", "topology.workers=1"]
PAGE = Outlinks("http://a.test/", {"depth": ["2"]}, [])


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def seeds(name):
    return [parse_seed(line) for _, line in seed_lines(str(name))]


def chain(name, **params):
    save("chain.json", json.dumps({"URLFilters": [{"class": name, "params": params}]}))
    return FilterChain("chain.json", ())


def outcomes(filters):
    return [filters.apply(PAGE, f"http://a.test/{path}") for path in ("x.png", "y?sid=1")]


def configured(**options):
    document = flux.read_flux(resource("crawler.flux"), **options)
    return flux.validate(document), document.config


def included(path):
    return flux.read_flux(save("t.flux", f"includes: [{{file: {path}, override: 'True'}}]")).config


def parse_filtered(path):
    extraction = Extraction(ExtractionSettings(parse_file=str(path)), ())
    return extraction.apply(Document("http://a.test/"), "", None)[0].metadata


def focus_score(path):
    page = Document("http://a.test/", text="caf\u00e9 cr\u00e8me")
    return Focus(FocusSettings(samples=(str(path),)), ()).prioritize(page, PAGE)[0].metadata


KINDS = {
    "seeds": ("# x\nhttp://a.test/\tk=é\n", seeds, [("http://a.test/", {"k": ["é"]})]),
    "table": ("name,url\né,http://a.test/é\n", seeds, [("http://a.test/%C3%A9", {})]),
    "flux": ("config:\n  k: é\n", lambda name: flux.read_flux(name).config, {"k": "é"}),
    "include": ("config:\n  k: é\n", included, {"k": "é"}),
    "conf": (
        "# é\nextractors:\n  p: {fields: {é: h1}}\n",
        lambda name: configured(conf_files=[name])[1]["extractors"],
        {"p": {"fields": {"é": "h1"}}},
    ),
    "properties": (
        "n = 2 \nk=é\\ud83d\\ude00\n",
        lambda name: (
            flux.read_flux(save("t", "config: {n: ${n}, k: ${k}}"), properties=Path(name)).config
        ),
        {"n": 2, "k": "é\U0001f600"},
    ),
    "list": (
        '"b.test"\né.test\n',
        lambda name: [
            url_condition({"domains": {"File": str(name)}})(f"http://{host}.test/", {})
            for host in "abé"
        ],
        [False, True, True],
    ),
    "regex rules": (
        "-\\.png$\n# é\n+.\n",
        lambda name: [
            no for _, no in outcomes(chain("regex.RegexURLFilter", regexFilterFile=name))
        ],
        ["RegexURLFilter", ""],
    ),
    "fast rules": (
        '[{"Scope": "host: A.test",\n"patterns": ["DenyPath png|é"]}]',
        lambda name: [no for _, no in outcomes(chain("regex.FastURLFilter", file=name))],
        ["FastURLFilter", ""],
    ),
    "normalizers": (
        "<regex-normalize>\n<!-- é --><Regex><pattern>\n sid\n</pattern>"
        "<Substitution>n</Substitution></Regex></regex-normalize>",
        lambda name: outcomes(chain("regex.RegexURLNormalizer", regexNormalizerFile=name))[1],
        ("http://a.test/y?n=1", ""),
    ),
    "parse filters": (
        '{"parse.ParseFilters":\n[{"class": "parse.filter.DomainParseFilter", '
        '"params": {"key": " é "}}]}',
        parse_filtered,
        {"é": ["a.test"]},
    ),
    "sample": ("Cre\u0300me\ncafé\n", focus_score, {"focus.score": ["1.000"]}),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("kind", KINDS)
def test_encoding_and_line_ends_make_no_difference(kind, form):
    text, read, expected = KINDS[kind]

    assert read(str(save("file", SAVED[form](text)))) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_windows_1252_and_office_files_are_named_as_such(kind):
    text, read, _ = KINDS[kind]

    with pytest.raises((ValueError, flux.FluxError), match="not UTF-8"):
        read(str(save("file", text.encode("cp1252", "replace"))))
    with pytest.raises((ValueError, flux.FluxError), match="rich text"):
        read(str(save("file", "{\\rtf1 " + text)))
    with pytest.raises((ValueError, flux.FluxError), match="spreadsheet"):
        read(str(save("file", b"PK\3\4\x14\0")))


@pytest.mark.parametrize(
    "content",
    [
        "URL;\nhttp://a.test/?x=1,2\nhttp://b.test/\n",
        "url\nhttp://a.test/?x=1,2\nhttp://b.test/\nurl\n",
        'Rank,"Page URL",Title\n1,"http://a.test/?x=1,2","A,\n# ""B"""\n,,\n2, http://b.test ,\n',
        "sep=;\nSeed list;\n;\nName;Website\nA;http://a.test/?x=1,2\nB;http://b.test/\n",
        "note\taddress\tlink count\n\thttp://a.test/?x=1,2\t3\nb\thttp://b.test/\n",
        'name,url\ncaf\xe9,"http://a.test/?x=1,2"\n#c, gone\nb,http://b.test/'.encode("cp1252"),
        '"http://a.test/?x=1,2"\n"http://b.test/"\n',
        "\u201chttp://b.test/\u201d\n'http://a.test/?x=1,2'\u200b\xa0\n",
        gzip.compress("url;n\nhttp://a.test/?x=1,2;1\nhttp://b.test/;2".encode("utf-16"), mtime=0),
    ],
)
def test_a_spreadsheets_seeds_are_those_of_a_plain_list(content):
    found = seeds(save("seeds.csv", content))

    assert sorted(found) == [("http://a.test/?x=1,2", {}), ("http://b.test/", {})]


def test_a_table_keeps_its_pairs_and_its_line_numbers():
    save("seeds", 'url,note,more\nhttp://a.test/,"x\ny",k=1\nhttp://b.test/?a=1,2,x,y\n')

    (first, good), (second, cut) = seed_lines("seeds")

    assert (first, second) == (2, 4)
    assert parse_seed(good).metadata == {"k": ["1"]}
    with pytest.raises(ConfigError, match="no column heading"):
        parse_seed(cut)
    assert parse_seed('http://a.test/\tmax.depth="2"').metadata == {"max.depth": ["2"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\nhttp://a.test/,A,http://a.test/logo\n", "a.txt:2: .* header row"),
        ("a.csv", "From URL,To URL\nhttp://a.test/,http://b.test/", "'From URL' and 'To URL'"),
        ("a.csv", 'url,n\nhttp://a.test/,"open\nhttp://b.test/,x\n', "a.csv:2: .* quotes"),
        ("a.csv", "url,n\nhttp://a.test/" + ',"\n"' * 30_000, "longer than"),
    ],
    ids=lambda text: text[:20],
)
def test_an_ambiguous_table_is_refused(name, content, message):
    with pytest.raises(ConfigError, match=message):
        seeds(save(name, content))


def test_a_comma_in_a_plain_list_is_part_of_the_url():
    for title in ("", "Seeds, March\n"):
        found = seeds(save("a.txt", f"{title}http://b.test/\nhttp://a.test/@1,2;x=y\n"))
        assert found[1] == ("http://a.test/@1,2;x=y", {})
    assert seeds(save("a.txt", "http://a.test/@1,2\n")) == [("http://a.test/@1,2", {})]


def test_a_seed_without_its_scheme_is_not_taken_for_a_heading():
    with pytest.raises(ConfigError, match=r"write https://seed-bank\.test"):
        seeds(save("a.txt", "seed-bank.test\nhttp://b.test/\n"))


def test_the_command_crawls_a_spreadsheet_from_a_file_and_from_standard_input(web):
    site = web.site({"/a": page(), "/b,c": page()})
    save("a.csv", f"Name;URL\r\nA;{site.url('/a')}\r\n".encode("utf-16"))
    piped = f'url,name\n"{site.url("/b,c")}",B\n'

    done = fluxcrawl("crawl", "--seeds", "a.csv", "--seeds", "-", *ALONE, input=piped)

    assert "skipped" not in done.stderr
    assert fetched("crawl") == {site.url("/a"), site.url("/b,c")}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("http.agent.description: \u201cours\u201d", "curly quotes"),
        ("focus.keywords: [\u2018a\u2019]", "curly quotes"),
        ("k: \u201ca: b\u201d", "curly quotes"),
        ("\xa0\xa0mine: 1", "no-break space"),
        ("mine: x\u200b", "U.200B"),
        ("\tmine: 1", "tab"),
    ],
)
def test_what_a_word_processor_leaves_in_yaml_is_named(line, message):
    with pytest.raises(flux.FluxError, match=f"c.yaml:2: .*{message}"):
        configured(conf_files=[save("c.yaml", f"a: '\u201cquoted\u201d'\n{line}\n")])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{\u201ca\u201d: 1}", "straight double quotes"),
        ('{"a": [1,]}', "comma"),
        ("// ours\n{}", "comments"),
        ('{"a": "\\.jpg"}', "backslash"),
        ('{"a":\xa01}', "U.00A0"),
        ("9" * 5000, "huge number"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_json_says_why(text, message):
    with pytest.raises(ConfigError, match=message):
        FilterChain(str(save("chain.json", text)), ())


@pytest.mark.parametrize("line", ["a.test\t1", "a.test;shop", '"a.test","shop"'])
def test_a_row_of_a_table_is_no_domain(line):
    with pytest.raises(ConfigError, match=r"list:1: .* is not a domain"):
        url_condition({"domains": {"file": str(save("list", line))}})


def test_a_filters_parameters_match_in_any_case_and_a_slip_is_refused():
    assert all(refusal for _, refusal in outcomes(chain("depth.MaxDepthFilter", MAXDEPTH="2")))
    with pytest.raises(ConfigError, match=r"no parameter 'max_depth'\. Write 'maxDepth'"):
        chain("depth.MaxDepthFilter", max_depth=2)


def test_what_has_no_effect_is_said_at_the_start():
    save("rules", "  -x\n+.\n")
    filters = [
        {"class": "robots.RobotsFilter"},
        {"class": "adaptive.AdaptiveURLNormalizer"},
        {"class": "regex.RegexURLFilter", "params": {"regexFilterFile": "rules", "colour": 1}},
    ]
    save("chain.json", json.dumps({"URLFilters": filters}))
    keys = ["sitemap.extensions", "sitemap.schedule.delay", "detect.charset.fast"]
    conf = "".join(f"{key}: 1\n" for key in keys) + "urlfilters.config.file: chain.json"

    said = "\n".join(configured(conf_files=[save("c.yaml", conf)])[0])

    for words in (*keys, "RobotsFilter has no", "Normalizer has no", "indented", "read colour"):
        assert words in said


def test_classes_and_files_are_found_beside_a_conf_file():
    Path("site").mkdir()
    save("site/mine.py", "from crawlkit import Middleware\nclass Idle(Middleware): pass")
    save("site/hosts", "a.test")
    conf = "fetcher.middlewares: [mine.Idle]\nfilters.links: {domains: {file: hosts}}"

    assert configured(conf_files=[save("site/c.yaml", conf)])[0] == []
    with pytest.raises(flux.FluxError, match=r"(?s)'mine\.Idle'.*'hosts'.*--conf"):
        configured(conf_files=[save("c.yaml", conf)])


def test_a_blacklist_reads_a_page_that_ends_inside_a_tag():
    blacklist = ContentFilter(ContentFilterSettings(spec={"blacklist": "spam"}), ())

    assert blacklist.refusal(Document("http://a.test/", b"spam <meta")) == "blacklist"


def test_a_default_crawl_loads_nothing_that_is_switched_off():
    script = (
        "import sys, flux, flux.files, crawlkit.robots.rules;"
        "flux.validate(flux.read_flux(flux.files.resource('crawler.flux')));"
        "rules = crawlkit.robots.rules.Rules(b'User-agent: *\\nDisallow:\\nAllow: /', 'a');"
        "assert rules.allows('/');"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()

    ours = "discovery.markup", "extraction.extractors", "filters.stormcrawler"
    assert not {"protego", "re2", "lxml", *(f"crawlkit.{module}" for module in ours)} & set(loaded)
