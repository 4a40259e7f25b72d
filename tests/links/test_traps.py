import calendar
import datetime
import random
import re
from pathlib import Path

import pytest

from tests.conftest import unavailable
from tests.links.conftest import fates, walk

YEAR = datetime.datetime.now(datetime.UTC).year
SMALL = {"traps.max.variations": 200}
CHANCE = random.Random(3)


def numbers(path):
    return [int(it) for it in re.findall(r"-?\d+", path)]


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
    return ["/about", *(f"/events/{y}/{m + 1:02}/" for y, m in around), *(f"{it}" for it in days)]


def day_pages(path):
    day = datetime.date.fromisoformat(path.partition("=")[2])
    return [f"/agenda?d={day + datetime.timedelta(step)}" for step in (-7, -1, 1, 7)]


@pytest.mark.parametrize(
    ("links_of", "seed", "name", "at_most"),
    [
        (month_pages, f"/events/{YEAR}/06/", "calendar", 1200),
        (day_pages, f"/agenda?d={YEAR}-06-01", "calendar", 1100),
        (lambda it: [f"?year={numbers(it)[0] + 1}"], f"/stats?year={YEAR}", "calendar", 60),
        (lambda it: [f"?year={numbers(it)[0] - 1}"], f"/stats?year={YEAR}", "calendar", 1100),
        (lambda it: [f"?n={numbers(it)[0] + 1}", "?n=0"], "/a?n=0", "endless parameters", 2100),
        (lambda it: [f"/page/{numbers(it)[0] + 1}/"], "/page/1/", "endless parameters", 1100),
        (lambda it: [f"{it}a", f"{it}b"], "/find?q=a", "endless parameters", 1100),
        (lambda it: [f"{it}&a=1", f"{it}&b=1"], "/find?q=1", "endless parameters", 1100),
        (lambda _: [f"?r={token()}" for _ in "abc"], "/?r=0", "endless parameters", 1100),
        (lambda _: [f"/p{it}?sid={token()}" for it in range(9)], "/", "session id", 20),
        (lambda _: ["a/b/"], "/", "repeating segments", 4),
        (lambda _: ["docs/", "news/", "shop/", "help/"], "/", "repeating segments", 1400),
        (lambda it: [f"{len(it)}/"], "/", "directory depth", 31),
    ],
)
def test_defaults_end_a_trap(policy, caplog, links_of, seed, name, at_most):
    pages, dropped = walk(policy(), links_of, seed)

    assert 3 < len(pages) <= at_most
    assert dropped.keys() == {name}
    assert caplog.text.count("traps.max.variations") <= 1


def listing(pager, item):
    def links_of(path):
        page = numbers(path)[-1]
        is_listing = path == pager.format(page) and page < 300
        return [pager.format(page + 1), item.format(page + 1000)] if is_listing else []

    return links_of, pager.format(0), 601


def named_chain(path):
    number = numbers(path)[0] + 1
    name = "".join(chr(97 + int(it)) for it in str(number))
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
    return [f"{it:02}/" for it in (range(2001, 2004), range(1, 13), range(1, 11))[depth]]


def categories(path):
    if path == "/":
        return [f"/list?id={it}" for it in range(30)]
    first = numbers(path)[0] * 20
    return [f"/item?id={first + it}" for it in range(20)] if "list" in path else ["/"]


def tree(form):
    def links_of(path):
        below = range(numbers(path)[0] * 5 + 1, numbers(path)[0] * 5 + 6)
        return [form.format(it) for it in below if it < 3000]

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
    ],
)
def test_a_real_site_far_larger_than_the_budget_stays_whole(policy, links_of, seed, count):
    pages, dropped = walk(policy(SMALL), links_of, seed)
    assert (len(pages), dropped) == (count, {})


def test_a_manual_has_no_link_that_looks_like_a_trap(policy):
    manual = Path("/usr/share/doc/sqlite3")
    if not (manual / "index.html").exists():
        unavailable("sqlite3-doc is not installed.")
    paths = [f"/{it.relative_to(manual)}" for it in manual.rglob("*.html")]
    assert walk(policy(), lambda it: paths * (it == "/"), "/") == ({"/", *paths}, {})


def test_combinations_of_many_choices_share_a_budget(policy):
    def refinements(path):
        chosen = set(re.findall(r"(\w)=on", path))
        return ["?" + "&".join(f"{x}=on" for x in sorted({*chosen, it})) for it in "abcdefghijkl"]

    pages, dropped = walk(policy(SMALL), refinements, "/shop")

    assert 200 <= sum(it.count("=") >= 5 for it in pages) <= 212  # Of 3,302.
    assert dropped.keys() == {"endless parameters"}


def test_the_guard_can_be_switched_off(policy):
    def chain(path):
        return [f"?n={min(numbers(path)[0] + 1, 1500)}"]

    assert len(walk(policy({"traps.max.variations": -1}), chain, "/?n=1")[0]) == 1500


def test_a_replay_spends_nothing_and_a_restart_forgets_nothing(policy):
    config = {"traps.max.variations": 2}

    def step(number):
        return fates(policy(config), f"/?n={number + 1}", source=f"/?n={number}")[0]

    steps = [step(it) for it in (1, 1, 1, 2, 3, 2)]
    assert steps == ["/?n=2"] * 3 + ["/?n=3", "[endless parameters]", "/?n=3"]


def test_files_and_directories_are_limited_exactly_and_for_good(policy):
    config = {"traps.max.files.per.directory": 2, "traps.max.directories.per.host": 2}
    links = ["/a/1", "/a/2", "/a/3", "/1", "/b/c/1", "/d/1"]
    expected = ["/a/1", "/a/2", "[files per directory]", "/1", "/b/c/1", "[directories per host]"]

    assert fates(policy(config), *links) == expected
    assert fates(policy(config), *reversed(links)) == expected[::-1]
