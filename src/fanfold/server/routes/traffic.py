"""Routes for the traffic report, the requests to review, and their labels."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import Query, Request

from fanfold.engine.labels import Label
from fanfold.project.report import Report, make_report
from fanfold.project.review import Review, make_review
from fanfold.server import schemas
from fanfold.server.problems import Json, not_found
from fanfold.server.routers import api_router, service_of
from fanfold.server.transcripts import iso_time
from fanfold.settings.ages import age_in_seconds

router = api_router("traffic")

Age = Annotated[str | None, Query(description="Such as 12h or 30d. Default: all time")]


@router.get("/report", response_model=Report)
async def report(request: Request, since: Age = None) -> Json:
    """Turns, requests by status and intent, escalations, latency, cost and misses."""
    age = None if since is None else age_in_seconds(since, "`since`")
    return Json(asdict(await make_report(service_of(request).store, age)))


@router.get("/review", response_model=Review)
async def review(request: Request, offset: Annotated[int, Query(ge=0)] = 0) -> Json:
    """Requests that were unplaced, unsure or unhelpful and have no label, grouped by likeness."""
    release = service_of(request).release
    return Json(asdict(await make_review(release.services, release.folder.examples, offset)))


@router.get("/labels", response_model=schemas.Labels)
async def list_labels(request: Request) -> Json:
    """Oldest first, with sensitive values hidden."""
    labels = await service_of(request).release.project.labels()
    return Json({"labels": list(map(_label, labels))})


@router.post("/labels", response_model=schemas.Label, status_code=201)
async def add_label(request: Request, body: schemas.NewLabel) -> Json:
    """Teach the local detector that these words ask for `intents`, which may be none."""
    project = service_of(request).release.project
    label = await project.label(body.conversation, body.text, body.intents, run=body.run)
    return Json(_label(label), 201)


@router.delete("/labels/{id}", status_code=204)
async def remove_label(request: Request, id: str) -> None:
    """Take a label back."""
    if not await service_of(request).release.project.unlabel(id):
        raise not_found("label", id, "GET /v1/labels lists them")


def _label(label: Label) -> dict[str, Any]:
    return asdict(label) | {"at": iso_time(label.at)}
