"""Seeds are read as the command line reads them, and the bad ones are kept as a list."""

import csv
import io
import json

import pytest

from fluxcrawl.service.jobs.cleanup import JobCleaner
from fluxcrawl.service.jobs.skipped_seeds import SkippedSeeds
from tests.service.api.conftest import faults

A, B = "https://site.invalid/a", "https://site.invalid/b"


def waiting(api, job_id):
    return sorted(api.export(job_id))


@pytest.mark.parametrize("name", ["seeds.csv", "seeds.txt"])
def test_a_table_needs_no_heading_that_says_url(harness, name):
    table = f"Page,Title\n{A},First\n{B},Second\n"
    job = harness.api.call("POST", "/jobs", files={"seeds": (name, table)})
    assert (waiting(harness.api, job["id"]), job["warnings"]) == ([A, B], [])


def test_a_table_without_a_header_gives_its_urls_however_it_is_sent(harness):
    api, rows = harness.api, [f"{A},First page", f"{B},Second page"]
    for options in (
        {"files": {"seeds": ("Seeds.CSV", f"{A},1\n{B},2", "application/octet-stream")}},
        {"files": {"seeds": ("seeds.txt", f"{A},First\n{B},Second")}},
        {"json": {"seeds": rows}},
    ):
        assert waiting(api, api.call("POST", "/jobs", **options)["id"]) == [A, B]
    job_id, as_csv = api.create(B), {"Content-Type": "text/csv"}
    api.call("POST", f"/jobs/{job_id}/seeds", content=f"\n{A},1\n", headers=as_csv)
    assert waiting(api, job_id) == [A, B]


@pytest.mark.parametrize("joint", [",", ", ", ";", " "])
def test_joined_urls_are_several_seeds(submit, joint):
    assert [seed.url for seed in submit({"seeds": [f"{A}{joint}{B}"]}).seeds] == [A, B]


@pytest.mark.parametrize("field", ["limits: {seconds: %s}", "config: {crawl.max.pages: %s}"])
def test_a_thousand_with_a_point_is_not_read_as_one(submit, field):
    [fault] = faults(submit, f"seeds: {A}\n{field % '1.000'}")
    assert (fault.line, fault.detail.endswith("Write 1 or 1000.")) == (2, True)


def test_all_bad_seeds_are_counted_and_listed(harness):
    client = harness.new_client()
    bad = [f"bad {number}" for number in range(1200)]
    lines = [A, *bad, "=SUM(1)", "https://ann:hunter22@site.invalid/"]
    made = client.call("POST", "/jobs", files={"seeds": ("a.txt", "\n".join(lines))})
    at = f"/jobs/{made['id']}"
    assert made["warnings"][-1] == "1,102 more lines are skipped, 1,202 in all."
    for _ in range(2):
        added = client.call("POST", f"{at}/seeds", json={"seeds": [B, "later"]})
    assert (added["skipped_count"], client.job(made["id"])["skipped_seed_count"]) == (1, 1203)

    text = client.get(f"{at}/skipped-seeds").raise_for_status().content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [(row["line"], row["seed"]) for row in rows[:1200]] == [
        (str(number), line) for number, line in enumerate(bad, 2)
    ]
    assert [row["seed"] for row in rows[1200:]] == [
        "'=SUM(1)",
        "https://********@site.invalid/",
        "later",
    ]
    assert "not an http or https URL" in rows[0]["reason"]
    assert "hunter22" not in text + json.dumps(made)
    harness.new_client().call("GET", f"{at}/skipped-seeds", 404)

    for options in {"json": {"seeds": bad}}, {"files": {"seeds": ("a.txt", "\n".join(bad))}}:
        problem = client.call("POST", "/jobs", 422, **options)
        assert (len(problem["errors"]), problem["error_count"]) == (100, 1200)
        text = client.post("/jobs/check-seeds", **options).raise_for_status().text
        assert [row["seed"] for row in csv.DictReader(io.StringIO(text))] == bad
    assert len(client.items("/jobs")) == 1


def test_the_list_counts_towards_the_quota_and_goes_with_its_job(harness):
    client, cleaner = harness.new_client(), JobCleaner(harness.coordinator)
    job_id = client.create(A)
    before = client.call("GET", "/me")["storage"]["used_bytes"]
    client.call("POST", f"/jobs/{job_id}/seeds", json={"seeds": [A, "bad"]})
    assert client.call("GET", "/me")["storage"]["used_bytes"] > before
    harness.run(cleaner._remove(job_id))
    assert job_id not in {
        entry.job_id for entry in harness.coordinator.store.all(SkippedSeeds).values()
    }
