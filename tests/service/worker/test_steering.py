"""Jobs that are paused, cut short, stalled or broken."""

import threading
import time
from pathlib import Path

from tests.gate import GrowingSite
from tests.service.serving import Service, eventually
from tests.service.worker.driving import crawl, statuses, submit, wait_until_idle
from tests.web import Reply, flat_site, maze, page, robots, slowly

FRAGILE = '''
from pathlib import Path
from topology import FatalError, ManualBolt

class Fragile(ManualBolt):
    """While a file exists, it holds on to one page, and breaks at the next."""

    held = None

    def accept(self, page, ticket):
        if "/fragile" not in page.url or not Path(__file__).with_name("broken").exists():
            ticket.ack()
        elif self.held:
            raise FatalError("the disk has gone")
        else:
            self.held = ticket
'''
FLUX = """
includes: [{file: /crawler.flux, resource: true}]
name: fragile
bolts: [{id: fragile, className: fragile.Fragile}]
streams: [{from: parser, to: fragile, grouping: {type: SHUFFLE}}]
"""


def test_a_pause_hands_back_what_waits_and_lets_a_request_finish(service, site, web):
    release = threading.Event()
    pages = {f"/p{n}": page() for n in range(8)}
    held = site(pages | {"/p0": lambda _: release.wait(30) and page()})
    config = {"fetcher.threads.per.queue": 1, "urlfrontier.max.urls.per.bucket": 8}
    job = submit(service, *map(held.url, pages), config=config)
    web.wait_until(lambda: held.paths)
    service.api.call("POST", f"/jobs/{job}/pause")
    time.sleep(1)  # The time in which a pause takes effect.
    release.set()
    assert not wait_until_idle(service, job).complete
    assert held.paths == ["/p0"]

    service.api.call("POST", f"/jobs/{job}/start")
    assert wait_until_idle(service, job).complete
    assert sorted(held.paths) == sorted(pages)
    assert statuses(service, job) == dict.fromkeys(map(held.url, pages), "FETCHED")


def test_pausing_again_and_again_loses_and_repeats_nothing(service, site, web):
    busy = site({})
    growing = GrowingSite(busy, width=10)
    job = submit(service, busy.url(), config={"fetcher.server.delay": 0.01})
    for step, action in enumerate(["pause", "stop", "pause", "stop"]):
        web.wait_until(lambda step=step: len(busy.paths) > 10 + 20 * step)
        service.api.call("POST", f"/jobs/{job}/{action}")
        if step % 2:
            wait_until_idle(service, job)
        service.api.call("POST", f"/jobs/{job}/start")
    growing.stop()
    wait_until_idle(service, job)
    assert len(statuses(service, job)) == len(busy.pages)
    assert not busy.repeats()


def test_the_end_of_its_time_and_deletion_break_off_a_request(service, site, web):
    patient = {"http.timeout": 60_000}
    overdue, deleted = (site({"/": slowly(page(), 50)}) for _ in range(2))
    job = submit(service, overdue.url(), config=patient, ends_at=time.time() + 2)
    assert not wait_until_idle(service, job, timeout=20).complete
    assert overdue.paths == ["/"]
    assert service.api.job(job)["counts"]["waiting"] == 1

    job = submit(service, deleted.url(), config=patient)
    web.wait_until(lambda: deleted.paths)
    service.api.call("DELETE", f"/jobs/{job}")
    eventually(lambda: not (service.directory / "jobs" / job).exists(), timeout=20)


def test_a_job_says_whether_a_host_kept_it_from_its_end(service, site):
    blocking = site(flat_site(5) | {"/p0": Reply(status=429, headers={"Retry-After": 3000})})
    stalled = wait_until_idle(
        service, submit(service, blocking.url(), config={"fetcher.server.delay": 0.01})
    )
    assert not stalled.complete
    assert stalled.due_at > time.time() + 2000

    flawed = site(flat_site(2) | {"/p0": Reply(status=500)})
    ended = wait_until_idle(
        service, submit(service, flawed.url(), config={"fetcher.retry.delays": []})
    )
    assert (ended.complete, ended.due_at) == (True, None)


def test_a_job_whose_settings_cannot_be_read_fails(service, site):
    job = submit(service, site().url(), config={"http.timeout": "soon"})
    assert "http.timeout" in service.api.wait_for(job, "failed")["error"]


def test_a_broken_job_fails_alone_and_can_start_again(tmp_path, site):
    for name, text in {"fragile.py": FRAGILE, "own.flux": FLUX, "broken": ""}.items():
        (tmp_path / name).write_text(text)
    links = [f"/fragile{n}" for n in range(6)]
    bad, good = site({"/": page(*links)} | dict.fromkeys(links, page())), site(maze(30))
    with Service(tmp_path / "service", "--flux", tmp_path / "own.flux") as service:
        broken, sound = submit(service, bad.url()), submit(service, good.url())
        assert "fragile: the disk has gone" in service.api.wait_for(broken, "failed")["error"]
        # Long before the tuple that was held would time out.
        wait_until_idle(service, broken, timeout=20)
        assert service.api.wait_for(sound)["counts"]["fetched"] == 30

        (tmp_path / "broken").unlink()
        service.api.call("POST", f"/jobs/{broken}/start")
        assert service.api.wait_for(broken, timeout=20)["counts"]["fetched"] == 7
        assert "Traceback" not in service.log


def test_an_idle_job_keeps_no_file_socket_or_parser_process(service, site):
    def descriptors():
        return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in workers)

    def children(pid):
        threads = Path(f"/proc/{pid}/task").glob("*/children")
        return [child for path in threads for child in path.read_text().split()]

    small = site(flat_site(1) | {"/robots.txt": robots("")})
    crawl(service, small.url())
    commands = {
        process: Path(f"/proc/{process}/cmdline").read_text()
        for process in children(service.process.pid)
    }
    workers = [pid for pid, command in commands.items() if "spawn_main" in command]
    assert workers
    before = descriptors()
    config = {"extractors": {"links": {"each": "li", "fields": {"text": "a"}}}}
    jobs = [
        submit(service, small.url(), config=config | {"http.agent.name": letter})
        for letter in "abc"
    ]
    for job in jobs:
        wait_until_idle(service, job)
        assert len(service.api.items(f"/jobs/{job}/records/links")) == 2
    eventually(lambda: descriptors() <= before, timeout=20)
    eventually(lambda: not any(map(children, workers)), timeout=20)
