"""docs/website.md, followed from its first command to its last."""

import asyncio
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse
from playwright.async_api import expect

from tests.server.serving import Server, until
from tests.window.site import KEY, free_port

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "website.md").read_text()
WEB = ROOT / "src" / "fanfold" / "server" / "web"


def snippets(language, desk="", shop=""):
    text = MANUAL.replace("https://desk.example", desk).replace("https://shop.example", shop)
    return re.findall(f"```{language}\n(.*?)```", text, re.S)


def current_user(request: Request):
    if "user" not in request.cookies:
        raise HTTPException(401)
    return SimpleNamespace(id=int(request.cookies["user"]))


@pytest.fixture
async def shop(monkeypatch):
    """The reader's own site, as the module `shop`. `pages` has the body of each page."""
    app, port = FastAPI(), free_port()
    shop = SimpleNamespace(app=app, current_user=current_user, url=f"http://localhost:{port}")
    app.get("/{number}")(lambda number: HTMLResponse(f"<!doctype html>{shop.pages[number]}"))
    shop.pages = {"favicon.ico": ""}
    monkeypatch.setitem(sys.modules, "shop", shop)
    monkeypatch.setenv("FANFOLD_API_KEY", KEY)
    server = uvicorn.Server(uvicorn.Config(app, port=port, ws="none", log_config=None))
    serving = asyncio.create_task(server.serve())
    await until(lambda: server.started)
    yield shop
    server.should_exit = True
    await serving


@pytest.mark.browser
async def test_the_manual_leads_from_a_new_project_to_signed_in_customers(shop, visit, tmp_path):
    new, serve = snippets("sh")[0].splitlines()
    assert serve == snippets("sh")[1].splitlines()[-1] == "fanfold serve desk"
    command = [sys.executable, "-c", "from fanfold.cli import main; main()", *new.split()[1:]]
    await asyncio.to_thread(subprocess.run, command, check=True)
    question = re.search('ask "(.*?)"', MANUAL)[1]

    server = Server(tmp_path / "desk", env={"FANFOLD_API_KEY": ""})
    try:
        await server.ready()
        window = await visit((await until(lambda: re.search(r"http://\S+/demo", server.log)))[0])
        await window.ask(question, "Order 1002 can't be refunded")
        server.kill()

        with (tmp_path / "desk" / "fanfold.toml").open("a") as settings:
            settings.write("\n" + snippets("toml", shop=shop.url)[0])
        server = Server(tmp_path / "desk", key=KEY)
        await server.ready()
        shop.pages |= zip("123", snippets("html", server.url), strict=True)
        window = await (await visit(f"{shop.url}/1")).open()
        await expect(window.panel).to_have_accessible_name("Shop help")
        await window.ask(question, "Order 1002 can't be refunded")

        (tmp_path / "route.py").write_text(snippets("python", server.url)[0])
        runpy.run_path(str(tmp_path / "route.py"))
        await window.page.goto(f"{shop.url}/2")
        await expect(window.notice).to_contain_text("Sign in to chat with us")
        await window.page.context.add_cookies([{"name": "user", "value": "42", "url": shop.url}])
        await window.page.reload()
        await window.ask("When are you open?", "We are open")
        await window.page.goto(f"{shop.url}/3")
        await window.ends_with("We are open")
        assert (await server.get("/v1/conversations/web-42"))["user_id"] == "42"
    finally:
        server.kill()


def test_the_manual_lists_every_option_of_the_tag():
    names = re.search(r"const NAMES = \[(.*)\]", (WEB / "window" / "options.js").read_text())[1]
    options = {name.replace("Url", "-url") for name in re.findall(r"\w+", names)}
    assert set(re.findall(r"^\| `data-([a-z-]+)`", MANUAL, re.M)) == options
