import json

import pytest

import flux
from flux import catalogue
from flux.files import resource
from fluxcrawl.service.jobs.permissions import RULES, is_service_wide
from tests.service.api.conftest import SEED, faults

LOOSENINGS = {
    "fetcher.middlewares": ["mine.Class"],
    "HTTP.Protocol.Implementation": "mine.Class",
    "metadata.transfer.class": "mine.Class",
    "content.parsers": {"text/html": "mine.Class"},
    "file.protocol.root": "/",
    "focus.samples": ["notes.txt"],
    "urlfilters.config.file": "notes.txt",
    "redis.url": "redis://store.invalid",
    "http.proxy": "http://proxy.invalid",
    "http.dns.servers": ["127.0.0.1"],
    "http.trust.everything": True,
    "protocols": ["ftp"],
    "render.mode": "all",
    "http.custom.headers": [" hOsT =other.invalid"],
    "Http.Custom.Headers": "User-Agent=Googlebot",
    "http.custom.HEADERS": ["X-Forwarded-Host=other.invalid"],
    "http.agent.name": "Googlebot",
    "http.robots.agents": ["Googlebot"],
    "http.robots.file.skip": "TRUE",
    "robots.noFollow.strict": False,
    "http.filter.ipaddress.exclude": "",
    "Fetcher.Server.Delay": "0.5",
    "fetcher.server.delay": 3600,
    "fetcher.threads.per.queue": 2,
    "fetcher.maxThreads..*": 9,
    "fetcher.ignore.crawl.delay": True,
    "fetchInterval.default": 0,
    "http.content.limit": -1,
    "http.timeout": 10**6,
    "metadata.transfer": ["*"],
    "filters.links": {"or": [{"pattern": ["a"] * 100}, {"pattern": "b"}]},
    "extractors": {letter: {"fields": dict.fromkeys(map(str, range(101)), "p")} for letter in "ab"},
    "some.future.setting": 1,
}


@pytest.mark.parametrize(("key", "value"), LOOSENINGS.items())
def test_a_client_cannot_loosen_anything(submit, key, value):
    [fault] = faults(submit, {"config": {key: value}})
    assert fault.field == f"config.{key}"
    assert key.lower() in fault.detail.lower()


def test_a_client_may_tighten_and_the_operator_loosen(submit):
    tighter = {"fetcher.server.delay": 2, "http.content.limit": 1000, "http.timeout": "500"}
    assert submit({"config": tighter}).config == tighter
    looser = {"fetcher.server.delay": 0, "http.robots.file.skip": True}
    assert submit({"config": looser}, operator=True).config == looser


def test_every_rule_is_for_a_setting_that_can_differ_by_job(submit):
    declared = {declared.key.lower() for declared in catalogue.stock_declarations()}
    assert set(RULES) <= declared
    assert not [key for key in RULES if is_service_wide(key)]


def test_the_services_own_limits_hold_for_clients(submit):
    service = {"crawl.max.depth": 3, "crawl.max.pages": 9, "filters.links": {"prefix": "/a"}}
    job = {"limits": {"depth": 4, "pages": 10}, "seeds": [f"{SEED}\tmax.depth=-1"]}
    found = faults(submit, job, service=service)
    assert [problem.field for problem in found] == ["limits.depth", "limits.pages", "seeds[0]"]
    job = {"config": {"crawl.max.depth": None}, "filters": {"links": True}}
    assert submit(job, service=service).config == {"filters.links": [{"prefix": "/a"}, True]}


@pytest.mark.parametrize(
    "key",
    [
        "topology.workers",
        "Crawl.Dir",
        "urlfrontier.address",
        "partition.url.mode",
        "fetcher.threads.number",
        "service.address",
    ],
)
def test_not_even_the_operator_changes_what_all_jobs_share(submit, key):
    [fault] = faults(submit, {"config": {key: "1"}}, operator=True)
    assert (fault.field, "same for all jobs" in fault.detail) == (f"config.{key}", True)


def test_only_the_operators_filters_read_files(submit, tmp_path):
    (tmp_path / "words").write_text("spam")
    file = {"file": str(tmp_path / "words")}
    for job in (
        {"filters": {"content": [{"Not": {"or": {"BlackList": file}}}]}},
        {"config": {"Filters.Links": {"domains": file}}},
        {"extractors": {"x": {"Filter": {"pattern": file}, "fields": {"file": "h1"}}}},
    ):
        assert "cannot read files" in faults(submit, job)[0].detail
        submit(job, operator=True)


@pytest.mark.parametrize(
    "pair",
    ["Crawl.Delay=0", "max.threads.queue=9", "_frontier=x", "ip=1", "http.x=1", "scope.source=x"],
)
def test_a_clients_seeds_carry_only_labels(submit, pair):
    assert faults(submit, {"seeds": [f"{SEED}\t{pair}"]})[0].field == "seeds[0]"
    submit({"seeds": [f"{SEED}\tlabel.{pair}"]})


def test_a_client_crawls_only_the_web(submit, tmp_path):
    service = {"file.protocol.root": str(tmp_path)}
    job = {"seeds": [tmp_path.as_uri()]}
    assert "http and https" in faults(submit, job, service=service)[0].detail
    submit(job, service=service, operator=True)


def test_secrets_are_not_shown_and_go_only_to_the_seeds_hosts(submit):
    config = {"http.custom.headers": ["X-Token=hunter22"]}
    draft = submit({"config": config}, service={"http.custom.cookies": ["ours=1"]})
    assert "hunter22" not in json.dumps(draft.submitted)
    assert draft.config["http.credentials.hosts"] == ["site.invalid"]
    assert not draft.config["http.custom.cookies"]
    wrong = {
        "config": {"http.custom.headers": ["hunter22"], "http.basicauth.password": ["hunter22"]}
    }
    assert "hunter22" not in str(faults(submit, wrong))


def test_credentials_with_seeds_on_several_sites_must_name_their_hosts(submit):
    seeds = ["https://site.invalid/", "https://other.invalid/"]
    job = {"seeds": seeds, "config": {"http.custom.headers": ["X-Token=hunter22"]}}
    assert "http.credentials.hosts" in str(faults(submit, job))


def test_all_mistakes_in_yaml_are_given_with_their_lines(submit):
    text = """\
        seeds:
          - https://site.invalid/
          - site.invalid
        extractors:
          titles: {fields: {title: "h1["}}
        stores: [mongodb]
        config:
          http.timeout: soon
          fetcher.server.dealy: 2
    """
    for data in text.encode(), text.replace("\n", "\r\n").encode("utf-16"):
        found = faults(submit, data)
        assert [(problem.line, problem.field) for problem in found] == [
            (3, "seeds[1]"),
            (5, "extractors.titles.fields.title"),
            (6, "stores[0]"),
            (8, "config.http.timeout"),
            (9, "config.fetcher.server.dealy"),
        ]
    assert "write https://site.invalid" in found[0].detail
    assert "Did you mean 'fetcher.server.delay'?" in found[-1].detail


NESTED = """\
seeds: https://site.invalid/
filters:
  links:
    - prefix: docs  # Wrong.
    - or:
        - domain: a.test  # Wrong.
        - pattern:
            - /fine/
            - "("  # Wrong.
            - "[a"  # Wrong.
  content:
    size: big  # Wrong.
    not:
      type: html  # Wrong.
extractors:
  products:
    eahc: .product  # Wrong.
    filter:
      depth: deep  # Wrong.
    follow:
      css: "a["  # Wrong.
    fields:
      name: "h2["  # Wrong.
      fine: h3
      price:
        xpath: "//["  # Wrong.
        many: perhaps  # Wrong.
        type: money  # Wrong.
        language: "?"  # Wrong.
  lists:
    follow:
      css: a
      then:
        - products
        - prodcts  # Wrong.
    fields: {name: h1}
  typo:
    feilds: {name: h1}  # Wrong.
"""
WRONG_LINES = [number for number, line in enumerate(NESTED.split("\n"), 1) if "Wrong" in line]


def test_each_mistake_in_filters_and_extractors_has_its_own_line(submit):
    found = faults(submit, NESTED)
    assert [fault.line for fault in found] == WRONG_LINES
    assert found[2].field == "filters.links[1].or[1].pattern[1]"


@pytest.mark.parametrize("limits", ["{pages: many, depth: 1}", "5", "{page: 1}"])
def test_a_mistake_in_limits_hides_no_other(submit, limits):
    found = faults(submit, f"{NESTED}limits: {limits}")
    assert [fault.line for fault in found] == [*WRONG_LINES, NESTED.count("\n") + 1]


def test_a_test_that_a_client_may_not_use_is_refused_at_its_own_line(submit):
    text = NESTED.replace("domain: a.test", "domains: {file: a}")
    found = faults(submit, text.replace("depth: deep", "pattern: {file: b}"))
    assert [fault.line for fault in found] == WRONG_LINES
    assert [fault.field for fault in found if "cannot read files" in fault.detail] == [
        "filters.links[1].or[0].domains",
        "extractors.products.filter.pattern",
    ]


def test_the_command_line_gives_the_same_lines(tmp_path):
    text = NESTED.replace("seeds: https://site.invalid/\nfilters:", "\n")
    head, rest = text.split("extractors:")
    head = head.replace("  links:", "filters.links:").replace("  content:", "filters.content:")
    (file := tmp_path / "own.yaml").write_text(f"{head}extractors:{rest}")
    with pytest.raises(flux.FluxError) as refusal:
        flux.validate(flux.read_flux(resource("crawler.flux"), conf_files=[file]))
    errors = [found for found in refusal.value.diagnostics if not found.warning]
    assert [error.at.line for error in errors] == WRONG_LINES


def test_seeds_on_several_lines_are_never_joined(submit):
    draft = submit(f"seeds: |\r\n  {SEED}a\r\n\r\n  # Old\r\n  {SEED}b\r\n")
    assert [seed.url for seed in draft.seeds] == [f"{SEED}a", f"{SEED}b"]
    [fault] = faults(submit, {"seeds": [f"{SEED}a\n{SEED}b"]})
    assert (fault.field, "several lines" in fault.detail) == ("seeds[0]", True)


BOMB = "a: &a [x, x]\n" + "".join(
    f"{name}: &{name} [{f'*{before}, ' * 10}]\n"
    for before, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (BOMB, 6, "aliases included"),
        ("name: !!python/object:os.getcwd {}", 1, "tags"),
        ("name: " + "[" * 999, 1, "nested"),
        ("name: a\nname: b", 2, "already given at line 1"),
        ("name: a\nlimits:\n  dept: 1", 3, "Did you mean 'depth'?"),
        ("config:\n  http.timeout: .nan", 2, "out of range"),
        (f"seeds: {SEED}\nconfig:\n  fetcher:\n    server: {{delay: 2}}", 3, "on one line"),
        ("- a list", 1, "must be a map"),
        ("", 1, "Give seeds"),
    ],
)
def test_bad_yaml_is_refused(submit, text, line, words):
    [fault] = faults(submit, text)
    assert (fault.line, words in fault.detail) == (line, True), fault


def test_the_api_answers_with_problems_and_checking_creates_nothing(harness):
    yaml = {"Content-Type": "application/yaml"}
    text = f"seeds: {SEED}\nlimits:\n  depth: -1\n"
    for path in "/jobs", "/jobs/check":
        [error] = harness.api.call("POST", path, 422, content=text, headers=yaml)["errors"]
        assert (error["field"], error["line"]) == ("limits.depth", 3)
    text = f"seeds: {SEED}\nconfig:\n  http.colour: blue\n"
    [warning] = harness.api.call("POST", "/jobs/check", content=text, headers=yaml)["warnings"]
    assert "http.colour" in warning
    for path in "/jobs", "/crawl-requests", "/keys":  # As `curl -d` sends them.
        assert "Content-Type" in harness.api.call("POST", path, 415, data={"a": SEED})["detail"]
    problem = harness.api.call("GET", "/jobs?status=failed", 422)
    assert (problem["errors"][0]["field"], "state" in problem["detail"]) == ("status", True)
    harness.api.call("POST", "/jobs", 422, content="[" * 100_000)
    assert harness.api.items("/jobs") == []
