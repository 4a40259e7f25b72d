"""A running `fluxcrawl serve`, and calls to its API."""

import contextlib
import http.client
import json
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.crawlers import program
from benchmarks.features import FULL_SPEED, as_options
from benchmarks.race import FailedRun
from benchmarks.running import Crawl, crawling

PORT = 8080  # Free, in a namespace of our own.
SETTINGS = FULL_SPEED | {"http.filter.ipaddress.exclude": "", "service.max.calls.per.min": 10**6}


class Service:
    def __init__(self, directory: Path, processes: Crawl, key: str) -> None:
        self.directory, self.processes, self._key = directory, processes, key
        self._connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=600)

    def open(self, method: str, path: str, body: Any = None) -> http.client.HTTPResponse:
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        self._connection.request(method, f"/api/v1{path}", body and json.dumps(body), headers)
        response = self._connection.getresponse()
        if response.status >= 300:
            raise FailedRun(f"{method} {path} answered {response.status}: {response.read()!r}")
        return response

    def call(self, method: str, path: str, body: Any = None) -> Any:
        return json.load(self.open(method, path, body))

    def reconnect(self) -> None:
        """The server closes a connection that has been idle."""
        self._connection.close()

    def answers(self) -> bool:
        self.reconnect()
        with contextlib.suppress(ConnectionError):
            return bool(self.call("GET", "/me"))
        return False

    def jobs(self) -> list[dict[str, Any]]:
        return list(self.call("GET", "/jobs")["items"])

    def run_job(self, job: dict[str, Any]) -> str:
        """Waits for the job's end, and returns its id."""
        self.reconnect()
        job_id: str = self.call("POST", "/jobs", job)["id"]
        self.processes.wait_for(
            "end of the job", lambda: self.call("GET", f"/jobs/{job_id}")["ended_at"]
        )
        return job_id

    def folder_of(self, job_id: str) -> Path:
        return self.directory / "jobs" / job_id


@contextlib.contextmanager
def serving() -> Iterator[Service]:
    key = secrets.token_hex()
    with tempfile.TemporaryDirectory(prefix="benchmark-service-") as temporary:
        directory = Path(temporary, "service")
        command = [*program(), "serve", "--dir", str(directory), "--address", str(PORT)]
        command += [f"-c{setting}" for setting in as_options(SETTINGS)]
        with crawling(command, Path(temporary, "output.log"), FLUXCRAWL_API_KEY=key) as processes:
            service = Service(directory, processes, key)
            processes.wait_for("answer from the service", service.answers)
            yield service
