"""Runs the real `fluxcrawl serve`, and calls its API."""

import json
import os
import secrets
import time

import httpx

from tests.command import FAST, Running, free_port, settings

KEY = "the-operator-key-of-the-tests"
LOOPBACK_ONLY = {"http.filter.ipaddress.exclude": "", "http.filter.ipaddress.include": "loopback"}


def eventually(probe, timeout=60):
    """The first true result of `probe`. The API has no events to wait on."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.05)
    return result


def new_name():
    return f"client {secrets.token_hex(4)}"


class Api(httpx.Client):
    """Paths are relative to /api/v1."""

    def __init__(self, url, key=KEY):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=f"{url}/api/v1", headers=headers, timeout=60, trust_env=False)
        self.key = key

    def call(self, method, path, expect=None, **options):
        """The answer's JSON. Its status must be `expect`, or else a success."""
        response = self.request(method, path, **options)
        assert response.status_code == expect if expect else response.is_success, response.text
        return response.json() if response.content else None

    def create(self, *seeds, **fields):
        """Returns the job's id."""
        return self.call("POST", "/jobs", 201, json={"seeds": list(seeds), **fields})["id"]

    def job(self, job_id):
        return self.call("GET", f"/jobs/{job_id}")

    def wait_for(self, job_id, state="finished", timeout=60):
        """The job, once it is in this state. Ending in another fails at once."""

        def reached():
            job = self.job(job_id)
            assert job["state"] in (state, "running", "paused"), job
            return job["state"] == state and job

        return eventually(reached, timeout)

    def items(self, path, **params):
        """Those of all pages."""
        page = self.call("GET", path, params=params)
        items = page["items"]
        while page["next"]:
            page = self.call("GET", path, params=params | {"cursor": page["next"]})
            items += page["items"]
        return items

    def export(self, job_id):
        """The rows by URL. No URL may be there twice."""
        response = self.get(f"/jobs/{job_id}/export").raise_for_status()
        rows = [json.loads(line) for line in response.content.splitlines()]
        assert len(rows) == len({row["url"] for row in rows})
        return {row["url"]: row for row in rows}


class Service(Running):
    """`serve` with one worker, no delay and only loopback allowed, unless `config` differs.

    It listens when this returns. `api` has the operator's key. `key=None` has one generated.
    """

    def __init__(self, directory, *args, config=None, port=None, key=KEY, env=None):
        self.directory, self.port = directory, port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        config = {"topology.workers": 1, **LOOPBACK_ONLY, **(config or {})}
        super().__init__(
            *("serve", "--dir", directory, "--address", self.port),
            *(*FAST, *settings(config), *args),
            env=os.environ | {"FLUXCRAWL_API_KEY": key or ""} | (env or {}),
        )
        self._clients = []
        self.api = self.client(key)
        try:
            eventually(lambda: "Serving on" in self.log or self.process.poll() is not None)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.__exit__()
            raise

    def client(self, key):
        self._clients.append(Api(self.url, key))
        return self._clients[-1]

    def new_client(self, name=None, **allowed):
        """An `Api` with a client key of its own, and that client's `id`."""
        made = self.api.call("POST", "/keys", 201, json={"name": name or new_name(), **allowed})
        client = self.client(made["key"])
        client.id = made["id"]
        return client

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        super().__exit__()


def shared_service(tmp_path_factory):
    """A fixture for many tests. Start a `Service` yourself for other settings."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running
        assert "Traceback" not in running.log, running.log
