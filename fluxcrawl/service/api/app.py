"""Builds the FastAPI application from the routes, the middleware and the web UI."""

import functools
import weakref
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI

from fluxcrawl.service import ui
from fluxcrawl.service.api import (
    blocks,
    crawl_requests,
    definitions,
    drafts,
    exports,
    jobs,
    keys,
    nodes,
    problems,
    results,
)
from fluxcrawl.service.api.access import caller
from fluxcrawl.service.api.admission import PREFIX, AdmissionMiddleware, ConcurrencyLimiter
from fluxcrawl.service.api.openapi import INTRODUCTION, describe, only_described_parameters
from fluxcrawl.service.api.settings import ApiSettings
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.searching import Searcher
from fluxcrawl.service.jobs.spec import JobChange, JobSpec, Sources


def make_app(coordinator: Coordinator, chosen_key: str = "") -> FastAPI:
    """`chosen_key` is the key that the operator set, or empty if the service generated one."""
    app = FastAPI(
        title="fluxcrawl",
        description=INTRODUCTION,
        version=version("fluxcrawl"),
        docs_url=None,  # FastAPI's own pages load from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.coordinator = coordinator
    app.state.settings = settings = ApiSettings.read(coordinator.config)
    app.state.searcher = Searcher(coordinator)
    app.state.uploads, app.state.downloads = (
        ConcurrencyLimiter(2, "uploads"),
        ConcurrencyLimiter(2, "downloads"),
    )
    app.state.look_ups = ConcurrencyLimiter(1, "search for a dropped link")
    app.state.trials = ConcurrencyLimiter(2, "trials")
    app.state.claims = weakref.WeakValueDictionary()  # A lock for each idempotency key in use.
    app.add_middleware(AdmissionMiddleware, coordinator, settings, chosen_key)
    problems.install(app)

    checks = [Depends(caller), Depends(only_described_parameters)]
    for routes in (
        jobs,
        drafts,
        definitions,
        results,
        exports,
        crawl_requests,
        nodes,
        blocks,
        keys,
    ):
        app.include_router(routes.router, prefix=PREFIX, dependencies=checks)
    for router in (exports.downloads, crawl_requests.downloads, _health):
        app.include_router(router)
    ui.mount(app)
    vars(app)["openapi"] = functools.cache(
        functools.partial(describe, app, JobSpec, Sources, JobChange)
    )
    return app


_health = APIRouter(tags=["Service"])


@_health.get("/healthz")
async def check_health() -> dict[str, str]:
    """Answers as long as this coordinator runs. It needs no key."""
    return {"status": "ok"}
