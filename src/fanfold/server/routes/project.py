"""Routes for the project's agents, its health and its metrics."""

from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from fanfold.abl.program import Agent, DelegateRoute, Route
from fanfold.conversation.routing.catalog import categories
from fanfold.engine.errors import StoreError
from fanfold.server.problems import SOON, Json, Problem
from fanfold.server.routers import service_of

router = APIRouter(tags=["project"], default_response_class=Json)


@router.get("/v1/agents")
async def list_agents(request: Request) -> Json:
    """The agents and routes being served. `error` says why the latest edit is not."""
    service = service_of(request)
    release, folder = service.release, service.release.folder
    model, agents = folder.settings.model, folder.program.agents.values()
    return Json(
        {
            "project": service.store.project,
            "entry": folder.entry or None,
            "model": getattr(model, "name", model),
            "agents": [_agent(agent) for agent in agents],
            "routes": [_route(agent, route) for agent in agents for route in agent.routes],
            "pipelines": list(release.pipelines),
            "diagnostics": [each.to_json() for each in service.diagnostics],
            "warnings": list(release.project.warnings),
            "error": service.fault,
        }
    )


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def health(request: Request) -> Json:
    """200 while the store answers and has room, and the server is not stopping."""
    service = service_of(request)
    if service.draining:
        raise Problem(503, "stopping", "the server is stopping", SOON)
    try:
        await service.store.run("")
        has_room = await service.store.has_room()
    except StoreError:  # its text names the store, and this route needs no key
        raise Problem(503, "unavailable", "the store cannot be read", SOON) from None
    if not has_room:
        detail = "the store's disk is full; free some space, or run `fanfold prune`"
        raise Problem(503, "disk_full", detail, SOON)
    return Json({"status": "ok"})


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    registry = service_of(request).metrics.registry
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _agent(agent: Agent) -> dict[str, Any]:
    return {
        "name": agent.name,
        "supervisor": agent.supervisor,
        "goal": agent.goal.source.strip(),
        "flow": agent.flow is not None,
        "tools": list(agent.tools),
        "intents": [intent.name for intent in agent.intents],
        "escalates": agent.escalation is not None,
        "file": agent.at.file,
        "line": agent.at.line,
    }


def _route(agent: Agent, route: Route) -> dict[str, Any]:
    """Texts are as written, with their placeholders."""
    purpose = route.purpose if isinstance(route, DelegateRoute) else route.summary
    return {
        "from": agent.name,
        "to": route.target,
        "kind": "delegate" if isinstance(route, DelegateRoute) else "handoff",
        "returns": isinstance(route, DelegateRoute) or route.returns,
        "when": None if route.when is None else route.when.source,
        "enabled_when": None if route.enabled_when is None else route.enabled_when.source,
        "intents": list(categories(route)),
        "purpose": "" if purpose is None else purpose.source.strip(),
        "remote": route.remote is not None,
    }
