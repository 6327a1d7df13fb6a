"""The files of the console and of the chat window."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from fanfold.server.problems import answer_error
from fanfold.server.routers import require_agents, service_of

router = APIRouter(include_in_schema=False)

KEYLESS = ("/", "/console/*", "/web/*", "/widget.js", "/demo")

_CONSOLE = StaticFiles(directory=Path(__file__).parents[1] / "console", check_dir=False)
_WEB = StaticFiles(directory=Path(__file__).parents[1] / "web", check_dir=False)
_DEMO = Path(__file__).parents[1] / "web" / "demo" / "index.html"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@router.api_route("/", methods=["GET", "HEAD"])
async def index(request: Request) -> Response:
    return await _file(_CONSOLE, request, "index.html")


@router.api_route("/console/{path:path}", methods=["GET", "HEAD"])
async def console_file(request: Request, path: str) -> Response:
    return await _file(_CONSOLE, request, path)


@router.api_route("/web/{path:path}", methods=["GET", "HEAD"])
async def web_file(request: Request, path: str) -> Response:
    return await _file(_WEB, request, path)


@router.api_route("/widget.js", methods=["GET", "HEAD"])
async def widget(request: Request) -> Response:
    response = await _file(_WEB, request, "widget.js")
    # A plain script tag asks without CORS, which a cross-origin isolated page refuses otherwise.
    response.headers["Cross-Origin-Resource-Policy"] = "cross-origin"
    return response


@router.api_route("/demo", methods=["GET", "HEAD"])
async def demo(request: Request) -> Response:
    """It opens nothing by itself: where visitors get no token, it asks for the key."""
    require_agents(request)
    locked = request.app.state.keyed and not service_of(request).settings.server.anonymous
    page = _DEMO.read_text(encoding="utf-8").replace("{access}", "key" if locked else "open")
    return HTMLResponse(page, headers=_HEADERS)


async def _file(files: StaticFiles, request: Request, path: str) -> Response:
    try:
        response = await files.get_response(path, request.scope)
    except HTTPException as error:
        response = await answer_error(request, error)
    response.headers.update(_HEADERS)
    return response
