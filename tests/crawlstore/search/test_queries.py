import pytest

from crawlstore.folder import CrawlFolder
from crawlstore.search.building import update_index
from crawlstore.search.searching import search
from crawlstore.search.settings import SearchSettings
from tests.crawlstore.search.conftest import Stored, at

FILLER = "Some other words make this page a little longer than the rest. "


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    stored = Stored(tmp_path_factory.mktemp("queries") / "out")
    stored.page("wal", "Changes go to a log first.", title="Write-Ahead Logging")
    stored.page("mention", f"{FILLER} See write-ahead logging too.", title="Backups")
    stored.page("apart", "Write to the team ahead of time about logging.", title="Mail")
    stored.page("path", "Call os.path.join(a, b) with --verbose or -v.", headings=[(2, "Joining")])
    stored.page("cpp", "In C++ a std::vector grows. Don\u2019t copy Bjarne.", title="Vectors")
    stored.page("c", f"In C an array does not, says {at('cpp')}.", links={"cpp": "templates"})
    stored.page(
        "http://docs.example.org/fr", "Un cafe\u0301 à l'école, et le vector.", language="fr"
    )
    stored.page("ja", "私は東京に住んでいます。")
    stored.page("zh", "在SQLite里学习数据库的索引和查询优化。")
    stored.page("zh-exact", "这篇文章比较长一些。它讲的是别的事情。最后才说到数据库索引。")
    stored.page("ko", "서울에서 공부합니다")
    stored.page("escapes", "Hostile \x1b[2J \x9b31m \u202e text", title="Bell \x07\x1b]0;x\nline")
    stored.page("wal", "The log of another crawl.", crawl_id="other")
    update_index(stored.folder, SearchSettings(shards=3))
    return stored.path


FRENCH = "http://docs.example.org/fr"


def test_titles_and_words_that_stand_together_come_first(found):
    assert found("write ahead logging") == ["wal", "mention", "apart"]
    assert found("数据库索引") == ["zh-exact", "zh"]


@pytest.mark.parametrize(
    ("query", "pages"),
    [
        ("write-ahead logging", {"wal", "mention"}),
        ('"ahead logging"', {"wal", "mention"}),
        ("“ahead of time”", {"apart"}),
        ("os.path.join", {"path"}),
        ("os.path.join(a, b)", {"path"}),
        ("--verbose", {"path"}),
        ("join -v", {"path"}),
        ("C++", {"cpp"}),
        ("std::vector", {"cpp"}),
        ("don't", {"cpp"}),
        ("Bjarne's", {"cpp"}),
        ("CAFE école", {FRENCH}),
        ("東京", {"ja"}),
        ("京東", set()),
        ("数据库索引优化", {"zh"}),
        ("sqlite数据库", {"zh"}),
        ("数据库备份", set()),
        ('"数据库索引"', {"zh-exact"}),
        ("数据库 -数据库索引", {"zh"}),
        ("서울", {"ko"}),
        ("title:logging", {"wal"}),
        ('Title:"ahead logs"', {"wal"}),
        ("headings:joining", {"path"}),
        ("anchors:templates", {"cpp"}),
        ("vector host:example.org", {FRENCH}),
        ("vector site:https://EXAMPLE.com/", {"cpp"}),
        ("vector -host:docs.example.org", {"cpp"}),
        ("host:ample.org", set()),
        ("vector lang:FR-ca", {FRENCH}),
        ("logging lang:en", {"wal", "mention", "apart"}),
        ("ahead -backups -mail", {"wal"}),
        ("(backups OR mail) AND logging", {"mention", "apart"}),
        ("does NOT", {"c"}),
        ("says:https", {"c"}),
        ("vector & grows", {"cpp"}),
    ],
)
def test_what_people_type(found, query, pages):
    assert set(found(query)) == pages


def test_a_url_finds_its_page_before_those_that_mention_it(found):
    assert found(at("cpp")) == ["cpp", "c"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ('log "write ahead', 'starts with "write ahead needs a closing'),
        ("title:", "title: needs a word"),
        ("title:(log", "title: takes one word"),
        ("titel:log", "there is no field 'titel'. Choose from text, title"),
        ("host:a^b", "not a host"),
        ("log OR", "OR needs a word on each side"),
        ("AND log", "AND needs a word on each side"),
        ("log OR -mail", "OR cannot join"),
        ("-log", "only excludes"),
        ("", "no word"),
        ("*** (", "no word"),
        ("a " * 51, "limit of 50"),
        ("a" * 1001, "limit of 1,000"),
    ],
)
def test_a_malformed_query_is_explained(command, out, query, message):
    printed = command("search", out, "--", query, expect=2)
    assert message in printed.err
    assert not printed.out


def test_an_excluded_word_needs_no_quotes(found, command, out):
    assert found("logging", "-team", "--limit", 5, "-host:example.org", "too") == ["mention"]
    assert set(found("logging")) - set(found("logging", "-team")) == {"apart"}
    with pytest.raises(SystemExit):
        command("search", out, "logging", "--limt", 5)


def test_limit_offset_and_crawl_id(found, command, out):
    everything = found("log")
    assert len(everything) == 4
    assert found("log", "--offset", 1, "--limit", 2) == everything[1:3]
    assert found("log", "--crawl-id", "other") == ["wal"]
    assert "10,000" in command("search", out, "log", "--limit", 10**30, expect=2).err


def test_highlights_count_characters(out):
    total, [hit] = search(CrawlFolder(out), "vectors ecole")
    assert total == 1
    assert [hit.snippet[start:end] for start, end in hit.highlights] == ["école", "vector"]


def test_crawled_text_sends_no_control_codes(command, out):
    for options in [], ["--json"]:
        printed = command("search", out, "hostile", *options).out
        assert "Bell" in printed
        assert all(line.isprintable() for line in printed.split("\n"))
