"""The routes. The SDK is an extra, and slow to import, so it loads with the first call for it."""

import json
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fastapi import APIRouter, Request, Response

from fanfold.conversation.routing.remote import CALLBACKS
from fanfold.engine.codec import digest, dumps
from fanfold.engine.threads import in_thread
from fanfold.server.problems import Json, Problem
from fanfold.server.routers import require_agents, service_of
from fanfold.tools.a2a_wire import NEEDS_EXTRA, TOKEN_HEADER, read_task

if TYPE_CHECKING:
    from fanfold.server.a2a.agent import ProjectAgent

CARD = "/.well-known/agent-card.json"
KEYLESS = (CARD, f"{CALLBACKS}/*")

router = APIRouter(tags=["a2a"], default_response_class=Json)


@router.get(CARD)
async def agent_card(request: Request) -> Json:
    """The project as an A2A agent."""
    home = service_of(request).settings.public_url or str(request.base_url)
    return Json((await _agent(request)).card(f"{home.rstrip('/')}/a2a", request.app.state.keyed))


@router.post("/a2a")
async def call_agent(request: Request) -> Response:
    """A2A's JSON-RPC. A context is a conversation."""
    await request.body()  # here, so that one over the limit is refused as any other is
    return await (await _agent(request)).handle(request)


@router.post(CALLBACKS + "/{run}", status_code=204)
async def call_back(request: Request, run: str) -> None:
    """A remote agent's push notification. A late or repeated one changes nothing."""
    service, headers = service_of(request), request.headers
    token = headers.get(TOKEN_HEADER) or headers.get("authorization", "").partition(" ")[2]
    ticket = digest(token)
    if not run.isprintable() or await service.store.deliver(run, ticket, None) is None:
        raise Problem(401, "unauthorized", f"send this run's own token as {TOKEN_HEADER}")
    try:
        task = read_task(json.loads(await request.body()))
    except (ValueError, RecursionError) as error:
        raise Problem(400, "bad_notification", f"the body cannot be read: {error}") from None
    if task.settled and await service.store.deliver(run, ticket, dumps(task.model_dump())):
        await service.wake(run)


async def _agent(request: Request) -> "ProjectAgent":
    require_agents(request)
    state = request.app.state
    if find_spec("a2a") is None:
        raise Problem(501, "missing_extra", NEEDS_EXTRA)
    if not hasattr(state, "a2a"):
        module = await in_thread(lambda: import_module("fanfold.server.a2a.agent"))
        state.a2a = getattr(state, "a2a", None) or module.ProjectAgent(service_of(request))
    agent: ProjectAgent = state.a2a
    return agent
