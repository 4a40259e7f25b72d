"""The routes of crawl requests."""

import base64
import time
from datetime import datetime
from typing import Annotated

import msgspec
from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field

from crawlkit.urls import host_of
from fluxcrawl.export.formats import Format
from fluxcrawl.service.api.access import Caller, Client, CoordinatorDep, sees
from fluxcrawl.service.api.admission import PREFIX
from fluxcrawl.service.api.idempotency import GONE, IdempotencyDep
from fluxcrawl.service.api.jobs import create_once
from fluxcrawl.service.api.paging import (
    DEFAULT_LIMIT,
    Cursor,
    Limit,
    ListPage,
    as_datetime,
    newest_first,
)
from fluxcrawl.service.api.problems import ApiError, error_responses
from fluxcrawl.service.api.streaming import FILE_ANSWER, Download
from fluxcrawl.service.crawl_requests import files, messages
from fluxcrawl.service.crawl_requests.entries import (
    Channel,
    CrawlRequest,
    Notice,
    NoticeState,
    RequestState,
)
from fluxcrawl.service.crawl_requests.http_notifications import callback_secret
from fluxcrawl.service.crawl_requests.plan import SettledRequestPolicy
from fluxcrawl.service.crawl_requests.publishing import DOWNLOADS
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.crawl_requests.spec import CrawlRequestSpec, Notification, refusal
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.jobs.field_errors import FieldProblem, InvalidError, TooManySeedsError
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.request_bodies import RequestBody
from fluxcrawl.service.jobs.validation import JobValidator, ValidatedJob
from fluxcrawl.service.state import api_keys, download_links

router = APIRouter(tags=["Crawl requests"])
"""Under `/api/v1`."""
downloads = APIRouter(tags=["Crawl requests"])
"""At the root, and without a key."""


class ResultView(BaseModel):
    url: str = Field(description="The file. It needs no key.")
    expires_at: datetime
    complete: bool = Field(description="Whether every URL that was found was tried.")
    pages: int
    failed: int = Field(description="URLs that ended in an error. The file has their rows too.")
    oldest_page_at: datetime
    newest_page_at: datetime


class NotificationView(BaseModel):
    channel: Channel
    to: str
    state: NoticeState = Field(description="`withheld` if the request expired or was cancelled.")
    attempts: int
    next_attempt_at: datetime | None
    sent_at: datetime | None
    error: str | None = Field(description="Why the last attempt failed.")


class CrawlRequestView(BaseModel):
    id: str = Field(description="Also the id of its job.")
    owner: str
    url: str
    deadline: int | float
    freshness: int | float
    partially: bool
    format: str
    state: RequestState
    reason: str | None = Field(description="Why it ended without being complete.")
    created_at: datetime
    settled_at: datetime | None
    kept_until: datetime | None = Field(description="Then it goes, with its job and its result.")
    result: ResultView | None
    notification: NotificationView | None


class CallbackSecret(BaseModel):
    secret: str = Field(description="`whsec_` and base64, as Standard Webhooks libraries take it.")


@router.post("/crawl-requests", status_code=201, responses=error_responses(403, 409) | GONE)
async def create_crawl_request(
    spec: CrawlRequestSpec,
    call: Request,
    response: Response,
    client: Caller,
    coordinator: CoordinatorDep,
    idempotency: IdempotencyDep,
) -> CrawlRequestView:
    """Ask for a site's pages by a deadline. Once this answers, the request survives a crash."""
    async with idempotency.new_id(CrawlRequest, spec.model_dump()) as request_id:
        # A repeated call gets the first one's request, even if that would be refused by now.
        request = coordinator.store.get(CrawlRequest, request_id)
        request = request or await _create(request_id, spec, call, client, coordinator)
    response.headers["Location"] = f"{PREFIX}/crawl-requests/{request.id}"
    return _view(request, _policy(coordinator))


@router.get("/crawl-requests")
async def list_crawl_requests(
    client: Caller, coordinator: CoordinatorDep, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> ListPage[CrawlRequestView]:
    """Your crawl requests, newest first. The operator sees all."""
    await coordinator.store.sync()
    own = (
        request
        for request in coordinator.store.all(CrawlRequest).values()
        if sees(client, request.owner)
    )
    page, more = newest_first(own, lambda request: request.id, limit, cursor)
    policy = _policy(coordinator)
    return ListPage(items=[_view(request, policy) for request in page], next=more)


@router.get("/crawl-requests/{request_id}", responses=error_responses(404))
async def show_crawl_request(
    request_id: Annotated[str, Path(description="The request's `id`.")],
    client: Caller,
    coordinator: CoordinatorDep,
) -> CrawlRequestView:
    """Its state, its result or why it has none, and how far its notification has come."""
    await coordinator.store.sync()
    request = coordinator.store.get(CrawlRequest, request_id)
    if request is None or not sees(client, request.owner):
        raise ApiError(404, "No such crawl request", "You have no crawl request with this id.")
    return _view(request, _policy(coordinator))


@router.put("/me/notification", response_model_exclude_none=True)
async def prefer_notification(
    wanted: Notification, client: Caller, coordinator: CoordinatorDep
) -> Notification:
    """Store how you are notified of crawl requests that do not say. `{}` clears it."""
    await _possible(wanted, client, coordinator, "")
    await api_keys.prefer(coordinator.store, client.id, wanted.chosen() or None)
    return wanted


@router.get("/me/callback-secret")
async def show_callback_secret(client: Caller, coordinator: CoordinatorDep) -> CallbackSecret:
    """What your callbacks are signed with."""
    secret = await callback_secret(coordinator.store, client.id)
    return CallbackSecret(secret=f"whsec_{base64.b64encode(secret).decode()}")


@downloads.get(
    f"{DOWNLOADS}/{{token}}",
    response_class=Response,
    responses=FILE_ANSWER | error_responses(403, 410, 429, 503),
)
async def download_crawl_result(
    token: Annotated[str, Path(description="From the `url` of a result.")],
    call: Request,
    coordinator: CoordinatorDep,
) -> Response:
    """The file behind a crawl request's link. It needs no key."""
    store = coordinator.store
    await store.sync()
    request = store.get(CrawlRequest, download_links.verify(store, token).get("request", ""))
    job = store.get(Job, request.id) if request else None
    if not (request and request.result and job and job.desired_state != "deleted"):
        raise ApiError(410, "Result removed", "The result behind this link has been removed.")
    folder, marks = await coordinator.results(job), request.result.contents.marks
    made = coordinator.bulk_pool.stream(files.chunks, folder, request.format, marks)
    title = f"{host_of(request.url)[:100]} pages"
    return await Download.begin(call, request.owner, made, title, request.format)


async def _create(
    request_id: str, spec: CrawlRequestSpec, call: Request, client: Client, coordinator: Coordinator
) -> CrawlRequest:
    if spec.deadline <= (now := time.time()):
        detail = f"This is in the past. Give a Unix time; it is now {now:.0f}."
        raise InvalidError(FieldProblem("deadline", detail))
    Format(spec.format)  # Parquet is an extra.
    notification = spec.notification or Notification(**client.notification or {})
    notice = await _possible(notification, client, coordinator, "notification.")
    validated, now = await _validated_job(spec.url, client, coordinator), time.time()
    job = Job(
        id=request_id,
        name=f"Request for {validated.name}",
        owner=client.id,
        created=now,
        config=validated.config,
        left_out=validated.left_out,
        ends_at=spec.deadline,
        reuse_s=spec.reuse_s,
    )
    request = CrawlRequest(
        **spec.model_dump(exclude={"url", "notification"}),
        id=job.id,
        owner=client.id,
        created=now,
        url=next(iter(validated.seeds)).url,
        notice=notice,
    )
    # The job first: a request without one counts as cancelled.
    await create_once(call, client, job, validated.seeds)
    if earlier := coordinator.store.get(CrawlRequest, request_id):  # Another coordinator's.
        return earlier
    await coordinator.store.put(request)
    return request


async def _possible(
    notification: Notification, client: Client, coordinator: Coordinator, prefix: str
) -> Notice | None:
    notice = notification.notice()
    await coordinator.store.sync()
    if notice and (reason := refusal(notice, client.id, coordinator.store, coordinator.config)):
        raise InvalidError(FieldProblem(prefix + notice.channel, reason))
    return notice


async def _validated_job(url: str, client: Client, coordinator: Coordinator) -> ValidatedJob:
    """Validates the job that the client would get for this one seed."""
    validator = JobValidator(coordinator.document, 1, client.is_operator)
    body = RequestBody(msgspec.json.encode({"seeds": [url]}), "json")
    try:
        return await coordinator.quick_pool.run(validator.job, body)
    except InvalidError as error:
        raise InvalidError(FieldProblem("url", error.faults[0].detail)) from None
    except TooManySeedsError:
        raise InvalidError(FieldProblem("url", "Give one URL.")) from None


def _policy(coordinator: Coordinator) -> SettledRequestPolicy:
    return SettledRequestPolicy(RequestSettings.read(coordinator.config))


def _view(request: CrawlRequest, policy: SettledRequestPolicy) -> CrawlRequestView:
    result = messages.result_fields(request)
    return CrawlRequestView(
        id=request.id,
        owner=request.owner,
        url=request.url,
        deadline=_as_written(request.deadline),
        freshness=_as_written(request.freshness),
        partially=request.partially,
        format=request.format,
        state=request.state,
        reason=request.reason,
        created_at=as_datetime(request.created),
        settled_at=_moment(request.settled),
        kept_until=_moment(policy.removal(request)),
        result=ResultView(**result) if result else None,
        notification=_notification_view(request.notice) if request.notice else None,
    )


def _notification_view(notice: Notice) -> NotificationView:
    return NotificationView(
        channel=notice.channel,
        to=notice.to,
        state=notice.state,
        attempts=notice.attempts,
        next_attempt_at=_moment(notice.due),
        sent_at=_moment(notice.sent),
        error=notice.error,
    )


def _moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else as_datetime(seconds)


def _as_written(number: float) -> int | float:
    return int(number) if number == int(number) else number
