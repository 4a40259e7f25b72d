"""The routes that issue, list and revoke API keys."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path
from pydantic import BaseModel, ConfigDict, Field

from fluxcrawl.service.api.access import Caller, CoordinatorDep, operator_only
from fluxcrawl.service.api.paging import (
    DEFAULT_LIMIT,
    Cursor,
    Limit,
    ListPage,
    as_datetime,
    newest_first,
)
from fluxcrawl.service.api.problems import ApiError, error_responses
from fluxcrawl.service.state import api_keys

router = APIRouter(tags=["Keys"])
_operators = APIRouter(dependencies=[Depends(operator_only)], responses=error_responses(403))


class Me(BaseModel):
    id: str = Field(description="The `owner` of your jobs.")
    name: str
    operator: bool
    notification: dict[str, Any] | None = Field(description="The default for crawl requests.")


class KeyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")
    name: str = Field(min_length=1, max_length=200, description="Whose it is.", examples=["shop"])


class KeyView(BaseModel):
    id: str = Field(description="Also the id of its client.")
    name: str
    created_at: datetime


class NewKey(KeyView):
    key: str = Field(description="Shown only here: the service keeps just a hash.")


@router.get("/me")
async def show_caller(client: Caller) -> Me:
    """Whose key this is."""
    return Me(
        id=client.id,
        name=client.name,
        operator=client.is_operator,
        notification=client.notification,
    )


@_operators.post("/keys", status_code=201)
async def create_key(wanted: KeyRequest, coordinator: CoordinatorDep) -> NewKey:
    """A key for a new client, who sees only its own jobs. For the operator only."""
    key, text = await api_keys.issue(coordinator.store, wanted.name)
    return NewKey(id=key.id, name=key.name, created_at=as_datetime(key.created), key=text)


@_operators.get("/keys")
async def list_keys(
    coordinator: CoordinatorDep, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> ListPage[KeyView]:
    """The clients' keys, newest first. For the operator only."""
    await coordinator.store.sync()
    issued = (key for key in coordinator.store.all(api_keys.ApiKey).values() if not key.is_operator)
    page, more = newest_first(issued, lambda key: key.id, limit, cursor)
    items = [KeyView(id=key.id, name=key.name, created_at=as_datetime(key.created)) for key in page]
    return ListPage(items=items, next=more)


@_operators.delete("/keys/{key_id}", status_code=204, responses=error_responses(404))
async def revoke_key(
    key_id: Annotated[str, Path(description="The key's `id`.")], coordinator: CoordinatorDep
) -> None:
    """The key stops working. Its jobs go on, and only the operator sees them."""
    await coordinator.store.sync()
    key = coordinator.store.get(api_keys.ApiKey, key_id)
    if key is None or key.is_operator:
        raise ApiError(404, "No such key", "No client has a key with this id.")
    await api_keys.revoke(coordinator.store, key_id)


router.include_router(_operators)
