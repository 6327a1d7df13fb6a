"""What customers asked: the report on it, the requests to review, and their labels."""

from dataclasses import asdict
from typing import Annotated

from fastapi import Query, Request

from fanfold.project.report import Report, make_report
from fanfold.server.problems import Json
from fanfold.server.routes.reading import api_router, service_of
from fanfold.settings.ages import age_in_seconds

router = api_router("traffic")

Age = Annotated[str | None, Query(description="Such as 12h or 30d. Default: all time")]


@router.get("/report", response_model=Report)
async def report(request: Request, since: Age = None) -> Json:
    """Turns, requests by status and intent, escalations, latency, cost and misses."""
    age = None if since is None else age_in_seconds(since, "`since`")
    return Json(asdict(await make_report(service_of(request).store, age)))
