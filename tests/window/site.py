"""A shop's own site, on another origin than its desk, and the chat window as a customer uses it."""

import socket
from html import escape

from aiohttp import web
from playwright.async_api import expect

from tests.server.serving import Server

KEY = "k" * 32
PAGE = """<!doctype html>
<html {html}><meta charset="utf-8"><title>Shop</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,"><link rel="stylesheet" href="/shop.css">
<h1>Shop</h1><input aria-label="Search">{tag}"""
# The least that the manual asks for. It allows no inline script or style, and no image.
POLICY = (
    "default-src 'none'; script-src {desk}; connect-src 'self' {desk}; style-src 'self'; "
    "img-src data:; require-trusted-types-for 'script'"
)


def calls(folder, name):
    log = folder / "calls.log"
    return log.read_text().split().count(name) if log.exists() else 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Site:
    """`/token` is its back end, for whoever is its `user`. `tokens` has all that it gave."""

    def __init__(self):
        self.url = f"http://localhost:{free_port()}"
        self.server = None
        self.user = None
        self.tokens = []
        self.css = ""
        self.html = 'lang="en"'
        self._attributes = {}
        app = web.Application()
        app.router.add_get("/", self._page)
        app.router.add_get("/shop.css", self._css)
        app.router.add_post("/token", self._token)
        self._runner = web.AppRunner(app)

    async def serve(self, folder, env=None, *, anonymous=True, settings=""):
        """Start the site, and a desk that lists it."""
        with (folder / "fanfold.toml").open("a") as toml:
            toml.write(f'\n[server]\norigins = ["{self.url}"]\n')
            toml.write(f"anonymous = {str(anonymous).lower()}\n{settings}\n")
        self._desk = folder, env, str(free_port())
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", int(self.url.rpartition(":")[2])).start()
        await self.start_desk()

    async def start_desk(self):
        folder, env, port = self._desk
        self.server = Server(folder, "--port", port, env=env, key=KEY)
        await self.server.ready()

    async def stop(self):
        if self.server:
            self.server.kill()
            await self._runner.cleanup()

    def tag(self, **attributes):
        """The `data-` attributes of the script tag on its pages from now on."""
        self._attributes = attributes

    async def token_for(self, user, ttl=None):
        fields = {"conversation": f"chat-{user}", "user_id": user, "ttl": ttl}
        self.tokens.append((await self.server.post("/v1/sessions", fields))["token"])
        return self.tokens[-1]

    async def said(self, conversation=None):
        """What the desk has stored of a customer's messages, by default the only customer's."""
        path = await self.path() if conversation is None else f"/v1/conversations/{conversation}"
        messages = (await self.server.get(path))["messages"]
        return [each["text"] for each in messages if each["role"] == "user"]

    async def path(self):
        [only] = (await self.server.get("/v1/conversations"))["conversations"]
        return f"/v1/conversations/{only['id']}"

    async def _page(self, _):
        data = (f'data-{k.replace("_", "-")}="{escape(v)}"' for k, v in self._attributes.items())
        tag = f'<script src="{self.server.url}/widget.js" {" ".join(data)} defer></script>'
        return web.Response(
            text=PAGE.format(html=self.html, tag=tag),
            content_type="text/html",
            headers={"Content-Security-Policy": POLICY.format(desk=self.server.url)},
        )

    async def _css(self, _):
        return web.Response(text=self.css, content_type="text/css")

    async def _token(self, request):
        if "restart" in request.query:
            self.user += "-again"
        if self.user is None:
            raise web.HTTPUnauthorized
        return web.json_response({"token": await self.token_for(self.user)})


class Window:
    def __init__(self, page):
        self.page = page
        self.panel = page.get_by_role("dialog")
        self.launcher = page.locator("fanfold-chat .launcher")
        self.box = self.panel.get_by_role("textbox")
        self.notice = self.panel.locator(".notice")
        self.bubbles = self.panel.locator(".row:not(.preview) .bubble")
        self.own = self.panel.locator(".row.user")

    def button(self, name):
        return self.panel.get_by_role("button", name=name, exact=True)

    async def open(self):
        await self.launcher.click()
        return self

    async def say(self, text):
        await self.box.fill(text)
        await self.box.press("Enter")

    async def shows(self, *texts):
        """These messages and no others."""
        await expect(self.bubbles).to_have_text(list(texts))

    async def ends_with(self, text):
        await expect(self.bubbles.last).to_contain_text(text)

    async def ask(self, text, reply):
        await self.say(text)
        await self.ends_with(reply)

    async def come_back(self):
        """As when its tab is shown again. Headless tabs are never hidden."""
        await self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
