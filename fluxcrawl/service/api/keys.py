"""The routes of keys."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path
from pydantic import BaseModel, ConfigDict, Field

from fluxcrawl.service import keys
from fluxcrawl.service.api.access import Caller, Coordinating, operator_only
from fluxcrawl.service.api.paging import DEFAULT_LIMIT, Cursor, Limit, Page, moment, newest_first
from fluxcrawl.service.api.problems import Problem, answers

router = APIRouter(tags=["Keys"])
_operators = APIRouter(dependencies=[Depends(operator_only)], responses=answers(403))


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
async def create_key(wanted: KeyRequest, coordinator: Coordinating) -> NewKey:
    """A key for a new client, who sees only its own jobs. For the operator only."""
    key, text = await keys.issue(coordinator.board, wanted.name)
    return NewKey(id=key.id, name=key.name, created_at=moment(key.created), key=text)


@_operators.get("/keys")
async def list_keys(
    coordinator: Coordinating, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = ""
) -> Page[KeyView]:
    """The clients' keys, newest first. For the operator only."""
    await coordinator.board.sync()
    issued = (key for key in coordinator.board.all(keys.Key).values() if not key.is_operator)
    page, more = newest_first(issued, lambda key: key.id, limit, cursor)
    items = [KeyView(id=it.id, name=it.name, created_at=moment(it.created)) for it in page]
    return Page(items=items, next=more)


@_operators.delete("/keys/{key_id}", status_code=204, responses=answers(404))
async def revoke_key(
    key_id: Annotated[str, Path(description="The key's `id`.")], coordinator: Coordinating
) -> None:
    """The key stops working. Its jobs go on, and only the operator sees them."""
    await coordinator.board.sync()
    key = coordinator.board.get(keys.Key, key_id)
    if key is None or key.is_operator:
        raise Problem(404, "No such key", "No client has a key with this id.")
    await keys.revoke(coordinator.board, key_id)


router.include_router(_operators)
