import asyncio
import contextlib
import json
import socket
import threading

import pytest

import flux
from flux.files import resource
from fluxcrawl.service.api.app import make_app
from fluxcrawl.service.api.server import ApiServer
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.field_errors import InvalidError
from fluxcrawl.service.jobs.request_bodies import RequestBody
from fluxcrawl.service.jobs.validation import JobValidator
from fluxcrawl.service.state.backends import make_state_store
from tests.service.serving import KEY, Api, new_name, shared_service

SEED = "https://site.invalid/"
ONE_SERVICE = pytest.mark.xdist_group("api")
service = pytest.fixture(shared_service, scope="package", name="service")


class ApiHarness(contextlib.ExitStack):
    """The API alone, on a thread. Without workers or notifications it sends no request."""

    def __init__(self, directory, config=None, key=KEY):
        super().__init__()
        self._key = key
        places = {"crawl.dir": str(directory), "urlfrontier.embedded.path": f"{directory}/frontier"}
        document = flux.read_flux(resource("crawler.flux"))
        self._document = document.with_config(
            places | {"fetchInterval.default": -1} | (config or {})
        )
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address = self._listener.getsockname()
        self.url = f"http://127.0.0.1:{self.address[1]}"
        self._ready = threading.Event()
        thread = threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True)
        thread.start()
        assert self._ready.wait(60)
        self.callback(thread.join, 30)
        self.callback(setattr, self._server, "should_exit", True)
        self.api = self.client(key)

    async def _serve(self):
        store = make_state_store(self._document.name, self._document.config)
        await store.open()
        self.coordinator = Coordinator(self._document, store, leads=lambda: True)
        self._server = ApiServer(make_app(self.coordinator, self._key))
        self._loop = asyncio.get_running_loop()
        self._ready.set()
        await self._server.serve([self._listener])
        await self.coordinator.close()
        await store.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def client(self, key):
        return self.enter_context(contextlib.closing(Api(self.url, key)))

    def new_client(self, name=None, **allowed):
        made = self.api.call("POST", "/keys", 201, json={"name": name or new_name(), **allowed})
        client = self.client(made["key"])
        client.id = made["id"]
        return client


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with ApiHarness(tmp_path_factory.mktemp("harness")) as running:
        yield running


@pytest.fixture
def submit(tmp_path):
    base = {"urlfrontier.embedded.path": str(tmp_path), "fetchInterval.default": -1}
    document = flux.read_flux(resource("crawler.flux")).with_config(base)

    def submit(job, *, operator=False, service=None):
        validator = JobValidator(document.with_config(service or {}), 100, operator)
        if isinstance(job, dict):
            return validator.job(RequestBody(json.dumps({"seeds": [SEED]} | job).encode(), "json"))
        return validator.job(RequestBody(job.encode() if isinstance(job, str) else job, "yaml"))

    return submit


def faults(submit, job, **options):
    with pytest.raises(InvalidError) as refusal:
        submit(job, **options)
    return refusal.value.faults
