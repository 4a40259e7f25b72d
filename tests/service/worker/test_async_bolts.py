"""A job's async bolt is run as in a crawl: the tuple that breaks it is blamed, and no other."""

import pytest

from tests.service.serving import Service
from tests.service.worker.driving import submit, wait_until_idle
from tests.web import page

FAULTY = """
import asyncio
import os
from topology import Bolt

class Faulty(Bolt):
    async def process(self, page):
        await asyncio.sleep(0.2)
        if page.url.endswith("/cancelled"):
            future = asyncio.Future()
            future.cancel()
            await future
        elif page.url.endswith("/exits"):
            os._exit(1)
"""
FLUX = """
includes: [{file: /crawler.flux, resource: true}]
name: faulty
config: {topology.workers: 1, topology.message.timeout.secs: 10}
bolts: [{id: faulty, className: faulty.Faulty}]
streams: [{from: parser, to: faulty, grouping: {type: SHUFFLE}}]
"""


@pytest.mark.parametrize(
    ("path", "cause"), [("/cancelled", "faulty: cancelled"), ("/exits", "took a worker down")]
)
def test_a_page_that_always_breaks_an_async_bolt_ends_as_an_error(tmp_path, site, path, cause):
    (tmp_path / "faulty.py").write_text(FAULTY)
    (tmp_path / "own.flux").write_text(FLUX)
    pages = site({"/": page(path, "/sound"), path: page(), "/sound": page()})
    with Service(tmp_path / "service", "--flux", tmp_path / "own.flux") as service:
        job = submit(service, pages.url(), config={"fetcher.server.delay": 0.01})
        wait_until_idle(service, job, timeout=60)
        rows = service.api.export(job)

    assert rows[pages.url("/sound")]["status"] == "FETCHED"
    assert rows[pages.url(path)]["status"] == "ERROR"
    assert cause in rows[pages.url(path)]["error"]
