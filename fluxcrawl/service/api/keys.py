"""The routes that issue, list, change and revoke API keys."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from crawlkit.protocols.http.addresses import exception_of
from fluxcrawl.service.api.access import Caller, CoordinatorDep, operator_only
from fluxcrawl.service.api.idempotency import GONE, IdempotencyDep
from fluxcrawl.service.api.paging import (
    DEFAULT_LIMIT,
    Cursor,
    Limit,
    ListPage,
    as_datetime,
    newest_first,
)
from fluxcrawl.service.api.problems import ApiError, error_responses
from fluxcrawl.service.crawl_requests.recipients import pattern_of
from fluxcrawl.service.crawl_requests.spec import recipients_of
from fluxcrawl.service.jobs.coordinator import Coordinator
from fluxcrawl.service.state import api_keys
from fluxcrawl.service.state.allowances import Allowance, allowance_of
from fluxcrawl.service.state.api_keys import ApiKey

router = APIRouter(tags=["Keys"])
_operators = APIRouter(dependencies=[Depends(operator_only)], responses=error_responses(403))

MAX_ENTRIES = 200
_KeyId = Annotated[str, Path(description="The key's `id`.")]


def _visible(name: str) -> str:
    if not (name := " ".join(name.split())) or not name.isprintable():
        raise ValueError("write a name, with no control or invisible characters")
    return name


class KeyChange(BaseModel):
    """What a key is allowed beyond the service's settings. A list replaces the one before."""

    model_config = ConfigDict(extra="forbid", strict=True)
    hosts: list[Annotated[str, AfterValidator(exception_of)]] = Field(
        default=[],
        max_length=MAX_ENTRIES,
        description="Private hosts, `*.domains` and ranges that its jobs and callbacks may reach.",
        examples=[["wiki.corp.example", "10.1.0.0/16"]],
    )
    recipients: list[Annotated[str, AfterValidator(pattern_of)]] = Field(
        default=[],
        max_length=MAX_ENTRIES,
        description="Whom it may have notified. A URL covers the paths below it, and `*` anyone.",
        examples=[["*@example.com", "+1555*", "https://example.com/hooks/"]],
    )
    quota_bytes: int | None = Field(
        default=None, ge=0, lt=2**63, description="Null stands for `service.max.storage.bytes`."
    )


class KeyRequest(KeyChange):
    """A new key. By default it reaches no private host, and notifies nobody."""

    name: Annotated[
        str, StringConstraints(min_length=1, max_length=200), AfterValidator(_visible)
    ] = Field(description="Whose it is. It must be unique, and not `operator`.", examples=["shop"])


class Storage(BaseModel):
    used_bytes: int = Field(description="It may lag by a few seconds.")
    quota_bytes: int = Field(description="The key's own, or else the service's default.")


class Me(BaseModel):
    id: str = Field(description="The `owner` of your jobs.")
    name: str
    operator: bool
    notification: dict[str, Any] | None = Field(description="The default for crawl requests.")
    hosts: list[str] = Field(description="The private hosts and ranges that your key may reach.")
    recipients: list[str] = Field(description="Whom you may have notified.")
    storage: Storage | None = Field(description="Null for the operator, who has no quota.")


class KeyView(BaseModel):
    id: str = Field(description="Also the id of its client.")
    name: str
    created_at: datetime
    hosts: list[str]
    recipients: list[str]
    quota_bytes: int | None = Field(description="Null if it has the service's default.")
    storage: Storage


class NewKey(KeyView):
    key: str = Field(description="Shown only here: the service keeps just a hash.")


@router.get("/me")
async def show_caller(client: Caller, coordinator: CoordinatorDep) -> Me:
    """Whose key this is, and what it is allowed."""
    await coordinator.store.sync()
    quotas = coordinator.quotas
    storage = Storage(used_bytes=quotas.used()[client.id], quota_bytes=quotas.of(client.id))
    return Me(
        id=client.id,
        name=client.name,
        operator=client.is_operator,
        notification=client.notification,
        hosts=list(allowance_of(coordinator.store, client.id).hosts),
        recipients=recipients_of(client.id, coordinator.store, coordinator.config),
        storage=None if client.is_operator else storage,
    )


@_operators.post("/keys", status_code=201, responses=error_responses(409) | GONE)
async def create_key(
    wanted: KeyRequest, request: Request, coordinator: CoordinatorDep, idempotency: IdempotencyDep
) -> NewKey:
    """A key for a new client, who sees only its own jobs. For the operator only."""
    store = coordinator.store
    async with idempotency.new_id(ApiKey, wanted.model_dump()) as key_id:
        # A repeated call must give the same text, which is not stored. So it is derived, in part
        # from what only that call brings.
        seed = idempotency.key and f"{idempotency.key} {request.headers['authorization']}"
        text = api_keys.key_text(store, key_id, seed)
        try:
            key = await api_keys.issue_to_client(store, wanted.name, key_id, text)
        except api_keys.NameTakenError as error:
            raise ApiError(409, "Name taken", str(error), field="name") from None
        if store.get(Allowance, key.id) is None:
            await store.put(_changed(Allowance(id=key.id), wanted))
    return NewKey(**dict(_view(coordinator, key, coordinator.quotas.used()[key.id])), key=text)


@_operators.get("/keys")
async def list_keys(
    coordinator: CoordinatorDep, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> ListPage[KeyView]:
    """The clients' keys, newest first. For the operator only."""
    await coordinator.store.sync()
    issued = (key for key in coordinator.store.all(ApiKey).values() if not key.is_operator)
    page, more = newest_first(issued, lambda key: key.id, limit, cursor)
    used = coordinator.quotas.used()
    return ListPage(items=[_view(coordinator, key, used[key.id]) for key in page], next=more)


@_operators.patch("/keys/{key_id}", responses=error_responses(404))
async def change_key(key_id: _KeyId, wanted: KeyChange, coordinator: CoordinatorDep) -> KeyView:
    """Change the fields that are given, also for jobs that run. For the operator only."""
    key = await _clients_key(coordinator, key_id)
    await coordinator.store.put(_changed(allowance_of(coordinator.store, key_id), wanted))
    return _view(coordinator, key, coordinator.quotas.used()[key_id])


@_operators.delete("/keys/{key_id}", status_code=204, responses=error_responses(404))
async def revoke_key(key_id: _KeyId, coordinator: CoordinatorDep) -> None:
    """The key stops working. Its jobs go on, without its hosts and recipients. Operator only."""
    await _clients_key(coordinator, key_id)
    await api_keys.revoke(coordinator.store, key_id)


router.include_router(_operators)


async def _clients_key(coordinator: Coordinator, key_id: str) -> ApiKey:
    await coordinator.store.sync()
    key = coordinator.store.get(ApiKey, key_id)
    if key is None or key.is_operator:
        raise ApiError(404, "No such key", "No client has a key with this id.")
    return key


def _changed(allowance: Allowance, wanted: KeyChange) -> Allowance:
    changes = wanted.model_dump(exclude_unset=True, exclude={"name"})
    return allowance.replace(**changes)


def _view(coordinator: Coordinator, key: ApiKey, used_bytes: int) -> KeyView:
    allowance = allowance_of(coordinator.store, key.id)
    return KeyView(
        id=key.id,
        name=key.name,
        created_at=as_datetime(key.created),
        hosts=list(allowance.hosts),
        recipients=list(allowance.recipients),
        quota_bytes=allowance.quota_bytes,
        storage=Storage(used_bytes=used_bytes, quota_bytes=coordinator.quotas.of(key.id)),
    )
