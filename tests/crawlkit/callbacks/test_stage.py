"""What a user's function is given, what it may yield, and what is said when it fails."""

import itertools
import json
import textwrap
from datetime import date

import pytest

from crawlkit.callbacks.settings import CallbackSettings
from crawlkit.callbacks.stage import Callbacks
from crawlkit.extraction.record_values import restored
from crawlkit.links.stored_requests import StoredRequest
from crawlkit.records import Page
from crawlkit.urls import address_of
from topology.settings import SettingsError

HTML = """<meta charset=windows-1252><base href=/shop/><title>Shop</title>
<nav><a href=/>Home</a></nav><main><h1>Tea</h1>
<p>A <b>green</b> one. <a class=more href="next?q=é">More</a><a name=top></a></main>
<form action=/find><input name=q></form>
<form action=/order method=post><input type=hidden name=item value=7><input name=count></form>"""
PAGE = Page("http://a.test/x", HTML.encode("cp1252"), headers=[("Content-Type", "text/html")])


@pytest.fixture
def load(tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())

    def load(source, entry="spider.py:start", **others):
        (folder := next(folders)).mkdir()
        for name, text in {"spider": source, **others}.items():
            (folder / f"{name}.py").write_text(textwrap.dedent(text).lstrip("\n"))
        return Callbacks(CallbackSettings(entry=entry), [folder])

    return load


def test_a_page_shows_its_response(load):
    spider = """
        def start(page):
            kind = page.headers["content-type"]
            return {"all": [page.url, page.status, kind, page.text, page.markdown, page.data]}
    """
    [record] = load(spider).call(PAGE).records

    url, status, kind, text, markdown, data = record["all"]
    assert (url, status, kind, data) == ("http://a.test/x", 200, "text/html", {})
    assert text == "Home Tea A green one. More"
    assert "A **green** one. [More](http://a.test/shop/next?q=" in markdown


@pytest.mark.parametrize(
    "call",
    [
        "[page.follow('next?q=é')]",
        "page.follow(page.css('.more')[0])",
        "page.follow(page.css('.more::attr(href)')[0])",
        "page.follow_all(page.css('p a'))",
    ],
)
def test_a_link_is_completed_as_a_browser_would(load, call):
    found = load(f"def start(page): return {call}").call(PAGE)

    assert found.links == {"http://a.test/shop/next?q=%E9": {}}


def test_a_link_carries_its_function_and_typed_data_to_the_next_call(load):
    callbacks = load(
        """
        import datetime, details
        def start(page):
            yield page.follow("a", then=details.read, data={"on": datetime.date(2027, 1, 2)})
            yield page.follow("mailto:shop@a.test")
        """,
        details="def read(page): yield page.data",
    )

    found = callbacks.call(PAGE)

    [(link, metadata)] = found.links.items()
    assert (metadata["callback"], found.unusable) == (["details.read"], ["mailto:shop@a.test"])
    [record] = callbacks.call(Page(link, metadata=metadata)).records
    assert restored(record) == {"on": date(2027, 1, 2)}


def test_each_body_is_a_request_of_its_own(load):
    spider = """
        def start(page):
            for number in 1, 2, 2:
                yield page.follow("/more", json={"page": number})
            yield page.follow("/more", method="put", form={"a": [1, "é"]})
            yield page.submit("form", {"count": 3})
    """
    links = load(spider).call(PAGE).links

    sent = [(address_of(link), StoredRequest.of(metadata)) for link, metadata in links.items()]
    assert [(url, request.method, request.body) for url, request in sent] == [
        ("http://a.test/more", "POST", json.dumps({"page": 1})),
        ("http://a.test/more", "POST", json.dumps({"page": 2})),
        ("http://a.test/more", "PUT", "a=1&a=%C3%A9"),
        ("http://a.test/order", "POST", "item=7&count=3"),
    ]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("yield {'n': price(page)}", "spider.py:5 in price: ValueError: invalid literal"),
        ("yield page.json()", "spider.py:3 in start: JSONDecodeError"),
        ("yield page.follow(None)", "spider.py:3 in start: TypeError: follow takes a URL"),
        ("yield page.submit('#none')", "spider.py:3 in start: ValueError: the page has no form"),
        ("yield 'text'", "spider.py:3 in start: TypeError: yield a dict"),
        ("yield {'b': page.css('b')}", "spider.py:3 in start: TypeError: the field 'b'"),
        ("yield page.follow('a', then=lambda page: 0)", "spider.py:3 in start: ValueError: <lam"),
        ("yield page.follow('a', then='price')", "spider.py:3 in start: TypeError: `then` must"),
        ("raise SystemExit(3)", "spider.py:3 in start: SystemExit: 3"),
    ],
)
def test_a_failure_names_the_users_line_and_keeps_nothing(load, line, said):
    spider = f"""
        def start(page):
            yield {{"first": 1}}
            {line}
        def price(page):
            return int(page.css("b::text").get())
    """
    found = load(spider).call(PAGE)

    assert found.failure.startswith(said)
    assert not found.records


def test_a_name_in_the_frontier_can_call_only_the_users_functions(load):
    callbacks = load("from os.path import abspath\ndef start(page): abspath('.')")

    found = callbacks.call(PAGE.replace(metadata={"callback": ["abspath"]}))

    assert found.failure == "LookupError: start leads to no function named 'abspath'"


@pytest.mark.parametrize(
    ("source", "entry", "said"),
    [
        ("", "spider.py", "name a file and a function"),
        ("", "none.py:start", "there is no file 'none.py'"),
        ("def begin(page): pass", "spider.py:start", "has no function start. It has: begin."),
        ("\n\nx = 1\ndef start(:", "spider.py:start", "spider.py:2: SyntaxError"),
        ("import nothing_here", "spider.py:start", "spider.py:1 in <module>: ModuleNotFoundError"),
        ("async def start(page): pass", "spider.py:start", "not an async one"),
        ("", "<session>:start", r"Go on with fluxcrawl.crawl\(parse=start\)"),
    ],
)
def test_a_function_that_cannot_be_used_is_refused(load, source, entry, said):
    with pytest.raises(SettingsError, match=said):
        load(source, entry)


def test_a_failure_under_a_librarys_decorator_names_the_users_line(load):
    spider = "import contextlib\n@contextlib.contextmanager\ndef quiet(): yield\n"

    found = load(spider + "@quiet()\ndef start(page): return 1 / 0").call(PAGE)

    assert found.failure.startswith("spider.py:5 in start: ZeroDivisionError")


def test_a_long_chain_of_objects_can_be_a_constant(load):
    spider = """
        class Link:
            def __init__(self, rest): self.rest = rest
        CHAIN = None
        for _ in range(5000): CHAIN = Link(CHAIN)
        def start(page): return {"is_empty": not CHAIN}
    """
    assert load(spider).call(PAGE).records == [{"is_empty": False}]


SPIDER = """
import dataclasses, functools, helpers, os
PRICE, PASSWORD, OTHER = "b::text", "one", os.environ.get("SHOP_LOGIN")
SORT_KEY, RATES = "name", {("EUR", 1): 1.5}
@dataclasses.dataclass(slots=True)
class Shop:
    currency: str
    @property
    def sign(self): return self.currency[0]
class Base:
    def __call__(self): return "base"
SHOP, rounded = Shop("EUR"), functools.partial(round, ndigits=2)
class Rules(Base):
    @staticmethod
    def clean(text): return text.strip()
def start(page):
    yield page.follow("a", then=detail, form={"a": PASSWORD, "b": OTHER})
def detail(page):
    yield {SORT_KEY: [RATES, SHOP.sign, rounded(1)]}
    yield {"price": helpers.number(Rules.clean(page.css(PRICE).get()))}
def unused(): return 1
"""


@pytest.mark.parametrize(
    ("old", "new", "is_changed"),
    [
        ("b::text", "i::text", True),
        ('"price"', '"cost"', True),
        ("strip()", "lower()", True),
        ('"name"', '"title"', True),
        ("1.5", "1.6", True),
        ('Shop("EUR")', 'Shop("USD")', True),
        ("currency[0]", "currency[1]", True),
        ('"base"', '"other"', True),
        ("ndigits=2", "ndigits=3", True),
        ("SORT_KEY, ", "\nSORT_KEY, ", False),
        ("int(", "float(", True),
        ("[:9]", "[:8]", True),
        ("def start", "# A comment.\n\ndef start", False),
        ("return 1", "return 2", False),
        ('"one"', '"two"', False),
    ],
)
def test_the_digest_follows_the_code_that_is_used_and_no_secret(
    load, monkeypatch, old, new, is_changed
):
    helpers = "def number(text): return int(text[:9])"
    monkeypatch.setenv("SHOP_LOGIN", "first")
    before = load(SPIDER, helpers=helpers).digest
    monkeypatch.setenv("SHOP_LOGIN", "second")

    after = load(SPIDER.replace(old, new), helpers=helpers.replace(old, new)).digest

    assert (before != after) is is_changed


@pytest.mark.parametrize(
    "lines",
    [
        ["int(os.environ['SHOP_PASSWORD'])"],
        ["password = WORD", "raise ValueError(f'{password} was refused')"],
        ["raise ValueError({'user': 'me', 'pin': WORD} | (fields := {'pin': WORD}))"],
        ["yield page.follow('/a', form={'password': WORD})", "{}[WORD]"],
    ],
)
def test_an_exception_does_not_give_a_secret_away(load, monkeypatch, lines):
    monkeypatch.setenv("SHOP_PASSWORD", "from-s3same")
    body = "\n    ".join(lines)
    failure = (
        load(f"import os\nWORD = 'a\\\\s3same'\ndef start(page):\n    {body}").call(PAGE).failure
    )
    assert "REDACTED" in failure and "s3same" not in failure
