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
from fluxcrawl.service import download_links, keys
from fluxcrawl.service.api.access import Caller, Client, Coordinating, sees
from fluxcrawl.service.api.admission import PREFIX
from fluxcrawl.service.api.jobs import require_room
from fluxcrawl.service.api.paging import DEFAULT_LIMIT, Cursor, Limit, Page, moment, newest_first
from fluxcrawl.service.api.problems import Problem, answers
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
from fluxcrawl.service.crawl_requests.plan import Aftermath
from fluxcrawl.service.crawl_requests.publishing import DOWNLOADS
from fluxcrawl.service.crawl_requests.settings import RequestSettings
from fluxcrawl.service.crawl_requests.spec import CrawlRequestSpec, Notification, refusal
from fluxcrawl.service.field_errors import Fault, InvalidError
from fluxcrawl.service.jobs.coordinator import Coordinator, new_id
from fluxcrawl.service.jobs.job import Job
from fluxcrawl.service.jobs.validation import Draft, Intake
from fluxcrawl.service.request_bodies import Body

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


@router.post("/crawl-requests", status_code=201, responses=answers(409))
async def create_crawl_request(
    spec: CrawlRequestSpec,
    call: Request,
    response: Response,
    client: Caller,
    coordinator: Coordinating,
) -> CrawlRequestView:
    """Ask for a site's pages by a deadline. Once this answers, the request survives a crash."""
    Format(spec.format)  # Parquet is an extra.
    notification = spec.notification or Notification(**client.notification or {})
    notice = _possible(notification, coordinator, "notification.")
    draft, now = await _draft(spec.url, client, coordinator), time.time()
    job = Job(
        id=new_id(),
        name=f"Request for {draft.name}",
        owner=client.id,
        created=now,
        config=draft.config,
        left_out=draft.left_out,
        ends_at=spec.deadline,
        reuse_s=spec.reuse_s,
    )
    request = CrawlRequest(
        **spec.model_dump(exclude={"url", "notification"}),
        id=job.id,
        owner=client.id,
        created=now,
        url=next(iter(draft.seeds)).url,
        notice=notice,
    )
    require_room(call, client, job)
    # The job first: a request without one counts as cancelled.
    await coordinator.create(job, draft.seeds)
    await coordinator.board.put(request)
    response.headers["Location"] = f"{PREFIX}/crawl-requests/{request.id}"
    return _view(request, _aftermath(coordinator))


@router.get("/crawl-requests")
async def list_crawl_requests(
    client: Caller, coordinator: Coordinating, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> Page[CrawlRequestView]:
    """Your crawl requests, newest first. The operator sees all."""
    await coordinator.board.sync()
    own = (it for it in coordinator.board.all(CrawlRequest).values() if sees(client, it.owner))
    page, more = newest_first(own, lambda it: it.id, limit, cursor)
    aftermath = _aftermath(coordinator)
    return Page(items=[_view(it, aftermath) for it in page], next=more)


@router.get("/crawl-requests/{request_id}", responses=answers(404))
async def show_crawl_request(
    request_id: Annotated[str, Path(description="The request's `id`.")],
    client: Caller,
    coordinator: Coordinating,
) -> CrawlRequestView:
    """Its state, its result or why it has none, and how far its notification has come."""
    await coordinator.board.sync()
    request = coordinator.board.get(CrawlRequest, request_id)
    if request is None or not sees(client, request.owner):
        raise Problem(404, "No such crawl request", "You have no crawl request with this id.")
    return _view(request, _aftermath(coordinator))


@router.put("/me/notification", response_model_exclude_none=True)
async def prefer_notification(
    wanted: Notification, client: Caller, coordinator: Coordinating
) -> Notification:
    """Store how you are notified of crawl requests that do not say. `{}` clears it."""
    _possible(wanted, coordinator, "")
    await keys.prefer(coordinator.board, client.id, wanted.chosen() or None)
    return wanted


@router.get("/me/callback-secret")
async def show_callback_secret(client: Caller, coordinator: Coordinating) -> CallbackSecret:
    """What your callbacks are signed with."""
    secret = await callback_secret(coordinator.board, client.id)
    return CallbackSecret(secret=f"whsec_{base64.b64encode(secret).decode()}")


@downloads.get(
    f"{DOWNLOADS}/{{token}}",
    response_class=Response,
    responses=FILE_ANSWER | answers(403, 410, 429, 503),
)
async def download_crawl_result(
    token: Annotated[str, Path(description="From the `url` of a result.")],
    call: Request,
    coordinator: Coordinating,
) -> Response:
    """The file behind a crawl request's link. It needs no key."""
    board = coordinator.board
    await board.sync()
    request = board.get(CrawlRequest, download_links.verify(board, token).get("request", ""))
    job = board.get(Job, request.id) if request else None
    if not (request and request.result and job and job.wish != "deleted"):
        raise Problem(410, "Result removed", "The result behind this link has been removed.")
    folder, marks = await coordinator.results(job), request.result.contents.marks
    made = coordinator.long_errands.stream(files.chunks, folder, request.format, marks)
    title = f"{host_of(request.url)[:100]} pages"
    return await Download.begin(call, request.owner, made, title, request.format)


def _possible(notification: Notification, coordinator: Coordinator, prefix: str) -> Notice | None:
    notice = notification.notice()
    if notice and (reason := refusal(notice, coordinator.config)):
        raise InvalidError(Fault(prefix + notice.channel, reason))
    return notice


async def _draft(url: str, client: Client, coordinator: Coordinator) -> Draft:
    """The job that the client would get for this one seed."""
    intake = Intake(coordinator.document, 1, client.is_operator)
    body = Body(msgspec.json.encode({"seeds": [url]}), "json")
    try:
        return await coordinator.short_errands.run(intake.job, body)
    except InvalidError as error:
        raise InvalidError(Fault("url", error.faults[0].detail)) from None


def _aftermath(coordinator: Coordinator) -> Aftermath:
    return Aftermath(RequestSettings.read(coordinator.config))


def _view(request: CrawlRequest, aftermath: Aftermath) -> CrawlRequestView:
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
        created_at=moment(request.created),
        settled_at=_moment(request.settled),
        kept_until=_moment(aftermath.removal(request)),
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
    return None if seconds is None else moment(seconds)


def _as_written(number: float) -> int | float:
    return int(number) if number == int(number) else number
