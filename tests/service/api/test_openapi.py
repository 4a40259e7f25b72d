"""schemathesis against the API alone, so that nothing visits the URLs that it makes up."""

import asyncio
import contextlib
import socket
import time

import hypothesis
import pytest
import schemathesis
from schemathesis.core.control import SkipTest
from schemathesis.specs.openapi import checks

from crawlstore.pages import Content, PageWriter, Visit
from tests.service.api.conftest import ApiHarness

SEED = "https://site.invalid/"
CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with ApiHarness(
        tmp_path_factory.mktemp("harness"), {"service.max.calls.per.min": 10**6}
    ) as harness:
        harness.job_id = harness.api.create(
            SEED, extractors={"titles": {"fields": {"title": "h1"}}}
        )
        content = Content(title="A", text="a zebra", records={"titles": [{"title": "A"}]})
        visit = Visit(SEED, harness.job_id, time.time(), "FETCHED", 200, packed=content.pack())
        file = harness.coordinator.folder.job(harness.job_id).page_file("store", 0)
        with contextlib.closing(PageWriter(file)) as writer:
            asyncio.run(writer.write([visit]))
        yield harness


@pytest.fixture
def sealed(harness, monkeypatch):
    """Any look-up or connection but those to the API fails, and then fails the test."""
    strays, look_up, connect = [], socket.getaddrinfo, socket.socket.connect

    def admit(address):
        if address[:2] != harness.address:
            strays.append(address)
            raise OSError("sealed")

    monkeypatch.setattr(socket, "getaddrinfo", lambda *it, **kw: admit(it) or look_up(*it, **kw))
    monkeypatch.setattr(socket.socket, "connect", lambda self, to: admit(to) or connect(self, to))
    yield
    assert not strays


@pytest.mark.usefixtures("sealed")
def test_no_generated_call_gets_a_5xx_or_an_undocumented_answer(harness, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # It keeps caches in the working directory.
    schema = schemathesis.openapi.from_url(f"{harness.url}/openapi.json")
    schema.validate()
    operations = [result.ok() for result in schema.get_all_operations()]
    wanted = {"url": SEED, "deadline": time.time() + 3600}
    request_id = harness.api.call("POST", "/crawl-requests", json=wanted)["id"]
    real = {"job_id": harness.job_id, "name": "titles", "request_id": request_id}
    statuses = set()

    for operation in sorted(operations, key=lambda call: call.method.lower() == "delete"):
        for mode in schemathesis.GenerationMode:

            @hypothesis.seed(1)
            @hypothesis.settings(
                max_examples=10,
                deadline=None,
                database=None,
                phases=[hypothesis.Phase.generate],
                suppress_health_check=list(hypothesis.HealthCheck),
            )
            @hypothesis.given(operation.as_strategy(generation_mode=mode))
            def call(case):
                given = case.path_parameters or {}
                case.path_parameters = {
                    name: real.get(name, value) for name, value in given.items()
                }
                if isinstance(case.body, dict) and case.body.get("seeds") == []:
                    case.body["seeds"] = [SEED]  # Or next to no job would be valid.
                if isinstance(case.body, dict) and isinstance(case.body.get("deadline"), float):
                    case.body |= wanted  # Likewise for crawl requests.
                headers = {"Authorization": f"Bearer {harness.api.key}"}
                statuses.add(case.call_and_validate(headers=headers, checks=CHECKS).status_code)

            # Some routes have nothing that could be made invalid.
            with contextlib.suppress(hypothesis.errors.Unsatisfiable, SkipTest):
                call()
    assert {200, 201, 204, 404, 422} <= statuses
