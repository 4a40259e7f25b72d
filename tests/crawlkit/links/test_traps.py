import calendar
import datetime
import random
import re
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.conftest import unavailable
from tests.crawlkit.links.conftest import fates, walk

YEAR = datetime.datetime.now(datetime.UTC).year
SMALL = {"traps.max.variations": 200}
CHANCE = random.Random(3)


def numbers(path):
    return [int(number) for number in re.findall(r"-?\d+", path)]


def token():
    return f"{CHANCE.getrandbits(128):032x}"


def month_pages(path):
    if path == "/about":
        return []
    year, month, *day = numbers(path)
    here = f"/events/{year}/{month:02}/"
    if day:
        return [here]
    around = (divmod(year * 12 + month - 1 + step, 12) for step in (-1, 1))
    days = range(1, calendar.monthrange(year, month)[1] + 1)
    return ["/about", *(f"/events/{y}/{m + 1:02}/" for y, m in around), *(f"{day}" for day in days)]


def day_pages(path):
    day = datetime.date.fromisoformat(path.partition("=")[2])
    return [f"/agenda?d={day + datetime.timedelta(step)}" for step in (-7, -1, 1, 7)]


@pytest.mark.parametrize(
    ("links_of", "seed", "name", "at_most"),
    [
        (month_pages, f"/events/{YEAR}/06/", "calendar", 1200),
        (day_pages, f"/agenda?d={YEAR}-06-01", "calendar", 1100),
        (lambda path: [f"?year={numbers(path)[0] + 1}"], f"/stats?year={YEAR}", "calendar", 60),
        (lambda path: [f"?year={numbers(path)[0] - 1}"], f"/stats?year={YEAR}", "calendar", 1100),
        (lambda path: [f"?n={numbers(path)[0] + 1}", "?n=0"], "/a?n=0", "endless parameters", 2100),
        (lambda path: [f"/page/{numbers(path)[0] + 1}/"], "/page/1/", "endless parameters", 1100),
        (lambda path: [f"{path}a", f"{path}b"], "/find?q=a", "endless parameters", 1100),
        (lambda path: [f"{path}&a=1", f"{path}&b=1"], "/find?q=1", "endless parameters", 1100),
        (lambda _: [f"?r={token()}" for _ in "abc"], "/?r=0", "endless parameters", 1100),
        (lambda _: [f"/p{number}?sid={token()}" for number in range(9)], "/", "session id", 20),
        (lambda _: ["a/b/"], "/", "repeating segments", 4),
        (lambda _: ["docs/", "news/", "shop/", "help/"], "/", "repeating segments", 1400),
        (lambda path: [f"{len(path)}/"], "/", "directory depth", 31),
    ],
)
def test_defaults_end_a_trap(policy, links_of, seed, name, at_most):
    pages, dropped = walk(policy(), links_of, seed)

    assert 3 < len(pages) <= at_most
    assert dropped.keys() == {name}


def onward(form, *others, step=1):
    def links_of(path):
        number = numbers(path)[-1]
        rest = [template.format(path, quote(path, safe="")) for template in others]
        return [form.format(number + step), *rest] if path == form.format(number) else []

    return links_of, form.format(1)


def named_months(path):
    year, month = numbers(path)
    year, month = divmod(year * 12 + month, 12)
    return {f"?y={year}&m={month + 1}": calendar.month_name[month + 1]}


@pytest.mark.parametrize(
    ("links_of", "seed", "at_most"),
    [
        (*onward("/item/{}"), 110),
        (*onward("/item_{}.html"), 110),
        (*onward("/list?from={}", step=500), 120),
        (*onward("/page/{}/", "{0}print"), 220),
        (*onward("/list?page={}", "/login?next={1}", "http://example.org/share?u={1}"), 220),
        (named_months, f"/c?y={YEAR - 20}&m=1", 110),
        (lambda path: [f"/{x}?next={quote(path, safe='')}" for x in "ab"], "/a", 120),
        (lambda _: [f"/{letter}?visitor={token()}" for letter in "abc"], "/", 350),
        (lambda _: [f"/{token()}/{letter}" for letter in "abc"], "/", 350),
        (lambda _: [f"{letter}/" for letter in "abcdefghij"], "/", 130),
    ],
)
def test_a_trap_ends_whatever_else_its_pages_carry(policy, links_of, seed, at_most):
    def html_of(path):
        return f"Nothing at {len(path)} in {calendar.month_name[len(path) % 13] * ('y=' in path)}"

    pages, _ = walk(policy({"traps.max.variations": 100}), links_of, seed, 1000, html_of)
    assert 100 <= len(pages) <= at_most


@pytest.mark.parametrize("form", ["/{}/", "/comic?id={}", "/page/{}", "/strip?day={}"])
@pytest.mark.parametrize(
    "html_of",
    [lambda path: f"<img src=/IMG_{numbers(path)[0]}.jpg>", lambda path: "ha" * numbers(path)[0]],
    ids=["pictures", "words"],
)
def test_a_series_that_shows_different_things_has_100_times_the_budget(policy, form, html_of):
    pages, dropped = walk(policy({"traps.max.variations": 3}), *onward(form), html_of=html_of)
    assert (len(pages), dropped.total()) == (301, 1)


def listing(pager, item):
    def links_of(path):
        page = numbers(path)[-1]
        is_listing = path == pager.format(page) and page < 300
        return [pager.format(page + 1), item.format(page + 1000)] if is_listing else []

    return links_of, pager.format(0), 601


def named_chain(path):
    number = numbers(path)[0] + 1
    name = "".join(chr(97 + int(digit)) for digit in str(number))
    return {f"?id={number}": f"Next: {name}"} if number < 600 else {}


def blog(path):
    year, month, *_ = numbers(path)
    before = divmod(year * 12 + month - 2, 12)
    post = f"/{year}/{month:02}/03/{'la' * month}-{'di' * (year - 1990)}"
    return [post] + [f"/{before[0]}/{before[1] + 1:02}/"] * (before[0] >= 2000)


def dated_files(path):
    depth = path.count("/") - 2
    if not path.endswith("/") or depth == 3:
        return ["data.csv"]
    return [f"{number:02}/" for number in (range(2001, 2004), range(1, 13), range(1, 11))[depth]]


def categories(path):
    if path == "/":
        return [f"/list?id={number}" for number in range(30)]
    first = numbers(path)[0] * 20
    return [f"/item?id={first + number}" for number in range(20)] if "list" in path else ["/"]


def tree(form):
    def links_of(path):
        below = range(numbers(path)[0] * 5 + 1, numbers(path)[0] * 5 + 6)
        return [form.format(number) for number in below if number < 3000]

    return links_of, form.format(0), 3000


@pytest.mark.parametrize(
    ("links_of", "seed", "count"),
    [
        listing("/list?page={}", "/item/{}"),
        listing("/index.php?start={}", "/index.php?id={}"),
        listing("/i?a=b&c=d&e=f&g=h&page={}", "/i?a=b&c=d&e=f&g=h&item={}"),
        listing("/blog/page/{}/", "/blog/post-{}"),
        (named_chain, "/show?id=0", 600),
        (blog, "/2019/12/", 480),
        (dated_files, "/data/", 1 + 3 + 36 + 360 * 2),
        (categories, "/", 631),
        tree("/item?id={}"),
        tree("/item/{}"),
        (lambda path: [f"/p{(numbers(path)[0] + n) % 900}" for n in range(1, 9)], "/p0", 900),
    ],
)
def test_a_real_site_far_larger_than_the_budget_stays_whole(policy, links_of, seed, count):
    pages, dropped = walk(policy(SMALL), links_of, seed)
    assert (len(pages), dropped) == (count, {})


def test_a_manual_has_no_link_that_looks_like_a_trap(policy):
    manual = Path("/usr/share/doc/sqlite3")
    if not (manual / "index.html").exists():
        unavailable("sqlite3-doc is not installed.")
    paths = [f"/{path.relative_to(manual)}" for path in manual.rglob("*.html")]
    assert walk(policy(), lambda path: paths * (path == "/"), "/") == ({"/", *paths}, {})


def test_combinations_of_many_choices_share_a_budget(policy):
    def refinements(path):
        chosen = set(re.findall(r"(\w)=on", path))
        return [
            "?" + "&".join(f"{x}=on" for x in sorted({*chosen, letter}))
            for letter in "abcdefghijkl"
        ]

    pages, dropped = walk(policy(SMALL), refinements, "/shop")

    assert 200 <= sum(page.count("=") >= 3 for page in pages) <= 224  # Of 4,017.
    assert dropped.keys() == {"endless parameters"}


def test_a_catalogue_with_many_parameters_is_no_combination_of_choices(policy):
    def items(path):
        name = path.rpartition("=")[2]
        return [f"?a=b&c=d&e=f&g=h&item={letter}{name}" for letter in "xyz" if len(name) < 6]

    pages, dropped = walk(policy(SMALL), items, "/i?a=b&c=d&e=f&g=h&item=w")
    assert (len(pages), dropped) == (364, {})


def test_the_guard_can_be_switched_off(policy):
    def chain(path):
        return [f"?n={min(numbers(path)[0] + 1, 1500)}"]

    assert len(walk(policy({"traps.max.variations": -1}), chain, "/?n=1")[0]) == 1500


def test_a_replay_spends_nothing_and_a_restart_forgets_nothing(policy):
    config = {"traps.max.variations": 2}

    def step(number):
        return fates(policy(config), f"/?n={number + 1}", source=f"/?n={number}")[0]

    steps = [step(number) for number in (1, 1, 1, 2, 3, 2)]
    assert steps == ["/?n=2"] * 3 + ["/?n=3", "[endless parameters]", "/?n=3"]


def test_files_and_directories_are_limited_exactly_and_for_good(policy):
    config = {"traps.max.files.per.directory": 2, "traps.max.directories.per.host": 2}
    links = ["/a/1", "/a/2", "/a/3", "/1", "/b/c/1", "/d/1"]
    expected = ["/a/1", "/a/2", "[files per directory]", "/1", "/b/c/1", "[directories per host]"]

    assert fates(policy(config), *links) == expected
    assert fates(policy(config), *reversed(links)) == expected[::-1]
