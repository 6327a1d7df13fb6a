"""Runs: starting and answering a pipeline; listing, reading, following and cancelling any run."""

import json
from contextlib import ExitStack
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Query, Request, Response

from fanfold.engine.errors import Interrupted
from fanfold.engine.journal import ENDED, RunInfo, RunStatus
from fanfold.engine.store import redactor_for
from fanfold.pipelines.inputs import require
from fanfold.pipelines.runner import new_run_id
from fanfold.project.questions import shown_questions
from fanfold.server import listings, schemas, views
from fanfold.server.answers import give_answers
from fanfold.server.following import EventCursor, follow_run
from fanfold.server.problems import Json, Problem, not_found
from fanfold.server.routers import api_router, service_of
from fanfold.server.routes.responses import (
    STREAM,
    answer,
    event_number,
    last_event_id,
    mark_run_fetched,
    marking_fetched,
)
from fanfold.server.service import Service
from fanfold.server.streams import EventStream
from fanfold.settings.reader import suggestion

router = api_router("runs")

_OR_WAITING = STREAM | {
    202: {
        "model": schemas.Waiting | schemas.Accepted,
        "description": "It waits for answers or, with `Prefer: respond-async`, is stored",
    }
}


@router.post("/pipelines/{name}/runs", response_model=schemas.PipelineResult, responses=_OR_WAITING)
async def run_pipeline(request: Request, name: str, body: schemas.NewRun | None = None) -> Response:
    """Run a pipeline of `pipelines.py`. A known `run_id` gives its result, or resumes it."""
    service, new = service_of(request), body or schemas.NewRun()
    if name not in (known := service.release.pipelines):
        advice = suggestion(name[:100], known) if known else "pipelines.py exports none"
        raise not_found("pipeline", name, advice)
    run_id = new.run_id or new_run_id()
    if new.run_id is None or await service.store.run(run_id) is None:  # a stored run has its own
        require(known[name], new.inputs)

    start = partial(service.start_pipeline, name, run_id, new.inputs)
    return await answer(request, run_id, start, partial(_outcome, service, run_id))


@router.post("/runs/{id}/answers", response_model=schemas.PipelineResult, responses=_OR_WAITING)
async def answer_questions(request: Request, id: str, body: schemas.Answers) -> Response:
    """Answer a waiting run's questions, by id, and go on with it. A repeat changes nothing."""
    service = service_of(request)
    if (run := await _find(service, id)).status == "cancelled":
        raise _cancelled(id)
    start = partial(give_answers, service, run.spec, body.answers)
    return await answer(request, id, start, partial(_outcome, service, id))


async def _outcome(service: Service, run_id: str, run: RunInfo | None) -> Any:
    if run is None:
        raise not_found("run", run_id, "it was erased")
    if run.status == "waiting":
        questions = [each.to_dict() for each in await shown_questions(service.store, run)]
        waiting = {"run": run_id, "status": run.status, "questions": questions}
        return Json(waiting, 202, {"Location": f"/v1/runs/{quote(run_id)}"})
    result = json.loads(run.result or "null")
    if run.status == "failed":
        why = (await redactor_for(service.store, run_id))(result["error"]["message"])
        raise Problem(500, "pipeline_failed", why, run=run_id)
    if run.status == "cancelled":
        raise _cancelled(run_id)
    if run.status != "completed":
        raise Interrupted(run_id)
    return result


def _cancelled(run_id: str) -> Problem:
    return Problem(409, "cancelled", f"run {run_id} was cancelled", run=run_id)


@router.get("/runs", response_model=schemas.Runs)
async def list_runs(
    request: Request,
    conversation: schemas.Id | None = None,
    status: Annotated[list[RunStatus] | None, Query()] = None,
    failed: bool = False,
    q: schemas.Phrase = "",
    before: schemas.Id | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Json:
    """Newest first. `failed` keeps those in which anything failed. Pass `next` as `before`.

    `q` is looked for in a run's message, id, name, conversation and user.
    """
    service = service_of(request)
    if before is not None:  # or an empty page would pass for the end of the list
        await _find(service, before)
    page = await listings.run_page(
        service.release.services,
        conversation=conversation,
        status=status,
        has_failures=failed,
        phrase=q,
        before=before,
        limit=limit,
    )
    return Json(page)


@router.get("/runs/{id}", response_model=schemas.Run)
async def read_run(request: Request, id: str, peek: schemas.Peek = False) -> Json:
    """Its turn or result, its events, and what happened in plain words."""
    service = service_of(request)
    run = await _find(service, id)
    if run.status in ENDED and not peek:
        await mark_run_fetched(service, run.spec.conversation, id)
    return Json(await views.whole_run(service.release.services, run))


@router.get("/runs/{id}/events", response_class=Response, responses=STREAM)
async def follow(
    request: Request, id: str, after: str | None = None, peek: schemas.Peek = False
) -> Response:
    """Its events past `Last-Event-ID` or `after`, until it ends or waits for an answer."""
    service = service_of(request)
    conversation = (await _find(service, id)).spec.conversation
    cursor = EventCursor(id, event_number(last_event_id(request, after) or "0"))

    async def over() -> bool:
        run = await service.store.run(id)
        if run is not None and run.status == "interrupted":  # unless it is about to be resumed
            return service.settings.cluster.temporal is None and service.tasks.get(id) is None
        if run is not None and run.status == "waiting" and run.spec.kind == "pipeline":
            return not any(
                run_task.run == id for run_task in service.tasks
            )  # or it is being answered
        return run is None or run.status in ENDED

    held = ExitStack()
    subscription = held.enter_context(service.feed.subscribe(("run", id)))
    batches = follow_run(service.store, service.feed, subscription, cursor, over)
    return EventStream(batches if peek else marking_fetched(service, conversation, batches), held)


@router.post("/runs/{id}/cancel", response_model=schemas.ListedRun)
async def cancel_run(request: Request, id: str) -> Json:
    """Stop it, and answer once that is stored. A run that has ended stays as it is."""
    service = service_of(request)
    if (run := await _find(service, id)).status not in ENDED:
        await service.cancel(run.spec)
    return Json(await listings.listed_run(service.release.services, await _find(service, id)))


async def _find(service: Service, id: str) -> RunInfo:
    run = await service.store.run(id) if id.isprintable() else None
    if run is None:
        raise not_found("run", id, "GET /v1/runs lists them")
    return run
