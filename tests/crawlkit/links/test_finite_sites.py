"""Finite sites that look like traps come whole, and traps that look like real sites end."""

import calendar
import datetime
import itertools
import random
import re
from collections import deque

import pytest

from crawlkit.links.traps.guard import TrapGuard, TrapSettings
from tests.command import FAST, fluxcrawl
from tests.crawlkit.links.conftest import SITE
from tests.crawlkit.parsing.conftest import reader, served
from tests.web import Reply, robots

TODAY = datetime.datetime.now(datetime.UTC).date()
DAY = datetime.timedelta(days=1)
LIMIT = 100
MENU = "Town hall, open 7 days. " * 12


class Crawl:
    """Crawls a function from a path to HTML with the real parser, and keeps each page's links."""

    def __init__(self, policy, html_of, seed, *, chance=None, give_up=14_000):
        self._html_of, self._chance, self._give_up = html_of, chance, give_up
        self._reader = reader()
        self.seen, self.outlinks, self.refused = {SITE + seed}, [], {}
        self._due = deque(self.seen)
        self._run(policy)

    @property
    def patterns(self):
        return {verdict.pattern.removeprefix(SITE) for verdict in self.refused.values()}

    def judge_again(self, policy):
        self.refused.clear()
        for page in self.outlinks:
            self._judge(policy, page)
        self._run(policy)

    def _run(self, policy):
        while self._due:
            assert len(self.seen) < self._give_up, f"still going at {self._due[-1]}"
            if self._chance:
                self._due.rotate(self._chance.randrange(len(self._due)))
            url = self._due.popleft()
            html = self._html_of(url.removeprefix(SITE))
            if page := self._reader.read(served(html, url=url)).outlinks:
                self.outlinks.append(page)
                self._judge(policy, page)

    def _judge(self, policy, page):
        for verdict in policy.decide(page, lambda urls: [u for u in urls if u not in self.seen]):
            if verdict.dropped_by:
                self.refused[verdict.link] = verdict
            elif verdict.url not in self.seen:
                self.seen.add(verdict.url)
                self._due.append(verdict.url)
                self.refused.pop(verdict.link, None)


def html(body, *links, footer=""):
    anchors = " ".join(f'<a href="{link}">more</a>' for link in links)
    return f"<h1>{MENU}</h1><main>{body}</main>{anchors}<footer>Call 555 0100. {footer}</footer>"


def number_in(path):
    return int(re.findall(r"-?\d+", path)[-1])


def figure(key, below=1000):
    return random.Random(str(key)).randrange(below)


def name_of(number):
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def stories(path):
    def link(number, script="story"):
        return f"/{script}.php?sid={20240000 + number}"

    if path == "/":
        return html("News", *map(link, range(3)))
    number = number_in(path) - 20240000
    onward = [link(n, script) for n in [number + 1] if n < 200 for script in ("story", "comments")]
    return html(f"{path[1:6]} about {name_of(number)}", "/", *onward)


def catalogue(path):
    number = number_in(path)
    related = [f"/item?sid=SKU{n:05}" for n in range(3 * number + 1, 3 * number + 4) if n < 309]
    reviews = [link.replace("item", "reviews") for link in related[:1]]
    body = f"Product SKU{number:05} costs {10 + number % 90} euros"
    return html(body, *related, *reviews) if "item" in path else html("No reviews")


def random_ids(path):
    ids = [f"{figure(n, 1 << 128):032x}" for n in range(150)]
    number = ids.index(path[-32:])
    onward = [f"/{script}?sid={id_}" for id_ in ids[number + 1 :][:1] for script in "ab"]
    return html(f"Part {path[1]} of {name_of(number)}", *onward)


def archive(days, body_of):
    last = datetime.date(2020, 12, 31)

    def html_of(path):
        day = datetime.date.fromisoformat(path[-10:])
        around = [d for d in (day - DAY, day + DAY) if 0 <= (last - d).days < days]
        return html(f"{day:%A, %d %B %Y}<p>{body_of(day)}", *(f"/day?d={d}" for d in around))

    return html_of, f"/day?d={last - days // 2 * DAY}", days


def table(pages, rows_of, form="/table?page={}"):
    def html_of(path):
        number = number_in(path)
        rows = "".join(f"<tr><td>{key}<td>{value}" for key, value in rows_of(number))
        return html(f"<table>{rows}</table>", *[form.format(number + 1)] * (number < pages))

    return html_of, form.format(1), pages


def measurements(page):
    return [(row, figure(row)) for row in range(3 * page, 3 * page + 3)]


def shop(path):
    """Its pages show nothing but their ids, and a category's id is in `sid` too."""
    if path == "/":
        return html("", *(f"/list?sid=CAT{n:05}" for n in range(8)))
    number = number_in(path)
    items = range(number, 300, 8) if "list" in path else [(number + 1) % 300]
    links = [f"/item?sid=SKU{n:05}" for n in items]
    return f"<title>{path[-8:]}</title>" + html("", *links, f"/list?sid=CAT{number % 8:05}")


def titled_stories(path):
    number = number_in(path)
    links = [f"/{script}?sid={number + 1}" for script in "ab"] * (number < 20240030)
    return f"<title>Story {number}</title>" + html("", *links)


def rows_from_offset(path):
    start = number_in(path)
    rows = "".join(f"<li>Row {row + 1}" for row in range(start, start + 10))
    return html(rows, *[f"/rows?start={start + 10}"] * (start < 2990))


def packages(path):
    depth = path.count("modules")
    return html(f"Package {name_of(depth)}", *[f"{name_of(depth)}/modules/"] * (depth < 8))


@pytest.mark.parametrize(
    ("html_of", "seed", "count"),
    [
        pytest.param(stories, "/", 400, id="stories"),
        pytest.param(catalogue, "/item?sid=SKU00000", 309 + 103, id="catalogue"),
        pytest.param(shop, "/", 309, id="shop"),
        pytest.param(*archive(3652, lambda day: f"Visitors: {figure(day)}"), id="daily figures"),
        pytest.param(*table(12_000, measurements), id="table"),
    ],
)
def test_a_large_finite_site_comes_whole_by_default(policy, html_of, seed, count):
    crawl = Crawl(policy(), html_of, seed)
    assert (len(crawl.seen), crawl.refused) == (count, {})


def weekdays_only(day):
    return "Closed" if day.weekday() > 4 else f"Index at {figure(day)}.{figure(day, 10)}"


def rain(day):
    return f"Rain: {max(0, figure(day, 60) - 35)} mm"


def beside_a_calendar(day):
    return f"Wind: {figure(day, 30)} knots {month_grid(day.year, day.month)}"


def in_german(day):
    weekday = ["Montag", "Dienstag", "Mittwoch", "Donnerstag", "Freitag", "Samstag", "Sonntag"]
    return f"{weekday[day.weekday()]}: Pegel {figure(day)} cm"


@pytest.mark.parametrize(
    ("html_of", "seed", "count"),
    [
        pytest.param(*archive(500, weekdays_only), id="weekends"),
        pytest.param(*archive(500, rain), id="mostly dry"),
        pytest.param(*archive(300, beside_a_calendar), id="sidebar"),
        pytest.param(*archive(300, in_german), id="german"),
        pytest.param(*archive(300, lambda day: f"Tide {figure(day, 24)}:15"), id="times"),
        pytest.param(*table(300, lambda n: [(n * 50 + r, "ok") for r in range(5)]), id="row ids"),
        pytest.param(*table(300, lambda n: [(n, n * 37 % 101)], "/row/{}"), id="one figure"),
        pytest.param(*table(150, lambda n: enumerate(range(n, 300 * n, n))), id="many figures"),
        pytest.param(*archive(300, lambda day: f"Total {day.toordinal() * 3}"), id="total"),
        pytest.param(*table(300, lambda n: [(n, n * 7)]), id="rising figure"),
        pytest.param(*archive(300, lambda day: f"Page views: {figure(day)}"), id="views"),
        pytest.param(rows_from_offset, "/rows?start=0", 300, id="rows from an offset"),
        pytest.param(titled_stories, "/a?sid=20240000", 61, id="id in the title"),
        pytest.param(random_ids, f"/a?sid={figure(0, 1 << 128):032x}", 299, id="random ids"),
        pytest.param(packages, "/modules/", 8, id="nested directories"),
    ],
)
def test_other_finite_sites_come_whole_in_any_order(policy, html_of, seed, count):
    small = policy({"traps.max.variations": LIMIT})
    crawl = Crawl(small, html_of, seed, chance=random.Random(1))
    assert (len(crawl.seen), crawl.refused) == (count, {})


def month_grid(year, month):
    weeks = calendar.Calendar().monthdatescalendar(year, month)
    rows = "".join(
        f"<tr><th>{week[0].isocalendar().week}" + "".join(f"<td>{day.day}" for day in week)
        for week in weeks
    )
    return f"<table><tr><th>Wk<th>Mon<th>Tue<th>Wed<th>Thu<th>Fri<th>Sat<th>Sun{rows}</table>"


def months(path):
    year, month = map(int, re.findall(r"\d+", path))
    around = (divmod(year * 12 + month - 1 + step, 12) for step in (-1, 1))
    body = f"{calendar.month_name[month]} {year} ({month}/{year}) {month_grid(year, month)}"
    return body, [f"/events/{y}/{m + 1:02}/" for y, m in around]


def plain_months(path):
    return calendar.HTMLCalendar().formatmonth(*map(int, re.findall(r"\d+", path))), months(path)[1]


def weeks(path):
    start = datetime.date.fromisoformat(path[-10:])
    days = "".join(f"<li>{start + n * DAY:%a %d %b}: nothing planned" for n in range(7))
    return days, [f"/week?from={start + n * DAY}" for n in (-7, 7)]


def days(path):
    day = datetime.date.fromisoformat(path[-10:])
    body = f"No events on {day:%A, %B %d, %Y}. Back to {day - DAY:%d/%m/%Y}"
    return body, [f"/day/{day - DAY}"]


def no_results(path):
    page = number_in(path)
    found = name_of(page) if page <= 5 else "No results"
    pager = " ".join(map(str, range(max(page - 3, 1), page + 4)))
    body = f"<p>Page {page}<p>Showing {page * 20 - 19}-{page * 20} of 100<p>{found}<p>{pager}"
    return body, [f"/search?q=lamp&page={page + 1}"]


def footers():
    """Each makes a footer that changes with every request."""
    chance, count = random.Random(4), itertools.count(5000, 3)
    start = datetime.datetime(2030, 1, 1, 9, tzinfo=datetime.UTC)

    def now():
        return start + datetime.timedelta(seconds=next(count) * 1.37)

    return {
        "none": lambda: "",
        "generated at": lambda: f"Generated at {now():%Y-%m-%d %H:%M:%S.%f} UTC",
        "timing": lambda: f"Page rendered in {chance.random():.4f} seconds",
        "online": lambda: f"{chance.randrange(99)} users online",
        "counter": lambda: f"You are visitor number {next(count):,}",
        "clock and counter": lambda: f"Stand: {now():%H:%M:%S}, Zugriffe: {next(count)}",
        "unix time": lambda: f"{now().timestamp()}, {next(count)} hits",
        "request id": lambda: f"Request ID: {chance.getrandbits(64):016x}",
        "tips": lambda: chance.choice(["Try our 10 best walks", "Open 24 hours", "Follow us"]),
    }


TRAPS = {
    "months": (months, f"/events/{TODAY:%Y/%m}/"),
    "plain months": (plain_months, f"/events/{TODAY:%Y/%m}/"),
    "weeks": (weeks, f"/week?from={TODAY}"),
    "days": (days, f"/day/{TODAY}"),
    "no results": (no_results, "/search?q=lamp&page=1"),
}


def trap(name, footer="none"):
    (page_of, seed), make_footer = TRAPS[name], footers()[footer]

    def html_of(path):
        body, links = page_of(path)
        return html(body, *links, footer=make_footer())

    return html_of, seed


@pytest.mark.parametrize("footer", footers())
@pytest.mark.parametrize("name", TRAPS)
def test_a_realistic_trap_ends_at_its_budget(policy, name, footer):
    crawl = Crawl(policy({"traps.max.variations": LIMIT}), *trap(name, footer), give_up=400)

    assert LIMIT <= len(crawl.seen) <= (2.2 if footer == "tips" else 1.4) * LIMIT
    if footer in ("none", "generated at", "timing", "online", "request id"):
        assert crawl.patterns == {""}


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("months", "/events/*/"), ("weeks", "/week?from=*"), ("no results", "/search?q=*&page=*")],
)
def test_a_number_that_only_rises_may_be_real_so_the_pattern_is_named(policy, name, pattern):
    crawl = Crawl(policy({"traps.max.variations": 20}), *trap(name, "counter"))
    assert crawl.patterns == {pattern}


def empty_range(path):
    page = number_in(path)
    return f"Nothing from {page * 10 + 1} to {page * 10 + 10}", [f"/s?page={page + 1}"]


def empty_offset(path):
    start = number_in(path)
    return f"Page {start // 20 + 1}: {start + 1:,} - {start + 20:,}", [f"/s?start={start + 20}"]


def numbered_days(path):
    day = datetime.date.fromisoformat(path[-10:])
    return f"Day {day:%j} of the year, week {day:%V}, {day:%d.%m.}", [f"/day/{day - DAY}"]


def short_dates(path):
    start = datetime.date.fromisoformat(path[-10:])
    return "".join(f"<li>{start + n * DAY:%m/%d}" for n in range(7)), weeks(path)[1]


def labelled_weeks(path):
    body, links = months(path)
    return re.sub(r"<tr><th>(?=\d)", "<tr><th>W", body), links


def long_days(path):
    body, links = numbered_days(path)
    return f"<p>{body}" + f"<p>{MENU.replace('7', 'all')}" * 70, links


@pytest.mark.parametrize(
    ("page_of", "seed"),
    [
        (empty_range, "/s?page=1"),
        (empty_offset, "/s?start=0"),
        (numbered_days, f"/day/{TODAY}"),
        (short_dates, f"/week?from={TODAY}"),
        (labelled_weeks, f"/events/{TODAY:%Y/%m}/"),
        (long_days, f"/day/{TODAY}"),
    ],
)
def test_numbers_that_follow_from_the_url_do_not_keep_a_trap_going(policy, page_of, seed):
    def html_of(path):
        body, links = page_of(path)
        return html(body, *links)

    crawl = Crawl(policy({"traps.max.variations": LIMIT}), html_of, seed, give_up=400)
    assert LIMIT <= len(crawl.seen) <= 2.2 * LIMIT


def test_figures_that_never_end_are_held_back(policy):
    html_of, seed, _ = table(10**9, measurements)
    crawl = Crawl(policy({"traps.max.variations": 10}), html_of, seed, give_up=220)
    assert crawl.patterns == {"/table?page=*"}


def test_a_small_session_loop_ends_though_its_figures_change(policy):
    chance = random.Random(6)

    def html_of(_path):
        sid = f"{chance.getrandbits(128):032x}"
        body = f"{chance.randrange(999)} here, load {chance.random():.2f}"
        return html(body, *(f"/{script}?sid={sid}" for script in "abc"))

    assert len(Crawl(policy(), html_of, "/", give_up=100).seen) == 1 + 2 * 3


def forum(footer="none", new_id=lambda chance: f"{chance.getrandbits(128):032x}", pages=12):
    chance, make_footer = random.Random(5), footers()[footer]

    def html_of(path):
        sid, (script, _, old) = new_id(chance), path.partition("?sid=")
        links = [f"/{name_of(n)}.php?sid={sid}" for n in range(pages)]
        return html(f"Topic {script}. Session {old} is now {sid}", *links, footer=make_footer())

    return html_of, "/"


@pytest.mark.parametrize("footer", footers())
def test_a_session_loop_ends_though_its_pages_echo_the_id(policy, footer):
    crawl = Crawl(policy(), *forum(footer), give_up=100)
    assert (len(crawl.seen), crawl.patterns) == (1 + 2 * 12, {""})


@pytest.mark.parametrize("pages", [2, 12])
def test_a_loop_of_numbered_sessions_ends(policy, pages):
    ids = itertools.count(70_000_000)
    crawl = Crawl(policy(), *forum(new_id=lambda _: next(ids), pages=pages), give_up=100)
    assert crawl.patterns == {""}


@pytest.mark.parametrize(
    "site",
    [
        pytest.param(lambda: trap("months", "counter"), id="calendar"),
        pytest.param(forum, id="session"),
        pytest.param(
            lambda: (lambda path: html("", f"?year={number_in(path) + 1}"), "/?year=2090"),
            id="future",
        ),
        pytest.param(lambda: (lambda _: html("", "a/"), "/"), id="loop"),
    ],
)
def test_judging_again_changes_nothing_until_the_limit_is_raised(policy, site):
    crawl = Crawl(policy(), *site())
    seen, refused = set(crawl.seen), dict(crawl.refused)

    crawl.outlinks.reverse()
    crawl.judge_again(policy())
    assert (crawl.seen, crawl.refused) == (seen, refused)

    crawl.judge_again(policy({"traps.max.variations": 1100}))
    assert crawl.seen > seen


def test_a_real_crawl_fetches_every_story(web, out):
    site = web.site({"/robots.txt": robots("")})
    site.default = lambda request: Reply(stories(request.path))

    fluxcrawl("crawl", site.url(), "--out", out, *FAST)

    assert len(site.paths) == len(set(site.paths)) == 400


def test_a_limit_on_repeats_that_is_set_holds_for_every_link():
    traps = TrapGuard(TrapSettings.read({"traps.max.segment.repeats": 2}))
    refusals = [traps.refusal(f"{SITE}/{path}") for path in ("a/1/a/1/1", "a/b/a/c/a")]
    assert refusals == [None, "repeating segments"]
