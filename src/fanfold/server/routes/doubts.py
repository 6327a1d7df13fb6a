"""Calls with side effects that may or may not have acted: listing and settling them."""

from fastapi import Request

from fanfold.engine import doubts
from fanfold.server import schemas
from fanfold.server.problems import Json
from fanfold.server.routers import api_router, service_of

router = api_router("doubts")


@router.get("/doubts", response_model=schemas.Doubts)
async def list_doubts(
    request: Request, conversation: schemas.Id | None = None, run: schemas.Id | None = None
) -> Json:
    """The calls in doubt, oldest first, with sensitive values hidden."""
    store = service_of(request).store
    return Json({"doubts": await doubts.list_doubts(store, conversation=conversation, run=run)})


@router.post("/doubts/{key}/settle", response_model=schemas.Doubt)
async def settle_doubt(request: Request, key: str, body: schemas.Settlement) -> Json:
    """Say whether the call acted. One that was `done` may be given the `result` that was lost."""
    store = service_of(request).store
    return Json(await doubts.settle(store, key, done=body.done, result=body.result))
