"""Takes the manual's pictures again: python -m tests.console.screenshot"""

import asyncio
import shutil
import tempfile
from pathlib import Path

from tests.console.browser import chromium, say
from tests.server.serving import Server

ROOT = Path(__file__).parents[2]
WAITING = {
    ("c_5be0", "carol@example.com"): ["I want to talk to a person"],
    ("c_81f2", "dave@example.com"): [
        "Where is order 1040? I also want to talk to a person",
        "The locker was empty.",
    ],
    ("c_77aa", "erin@example.com"): ["Let me speak to a human"],
}
MISSED = [
    *["Do you sell gift cards?"] * 3,
    "do you have gift cards",
    "Can I buy a gift card here?",
    *["The courier left a card about 1042 at the depot"] * 2,
    "How do I change my password?",
]


async def escalate(server):
    for (name, user), texts in WAITING.items():
        path = await server.conversation(id=name, user_id=user, channel="web")
        for text in texts:
            await server.post(f"{path}/messages", {"text": text})
    await server.post("/v1/conversations/c_5be0/human", {"text": "Hello, Carol.", "author": "Sam"})


async def main():
    with tempfile.TemporaryDirectory() as scratch:
        desk = Path(shutil.copytree(ROOT / "examples/support-desk", Path(scratch, "support-desk")))
        server = await Server(desk).ready()
        try:
            async with chromium() as browser:
                page = await browser.new_page(viewport={"width": 1280, "height": 900})
                await page.goto(server.url)
                await say(page, "Is order 1038 under warranty, can I return it, and where is it?")
                await page.get_by_text("0 model calls").wait_for()
                await page.screenshot(path=ROOT / "docs/images/console.png")

                await escalate(server)
                await page.set_viewport_size({"width": 1280, "height": 720})
                await page.goto(f"{server.url}/#/escalations/c_81f2")
                await page.get_by_label("Your name").fill("Sam")
                await page.get_by_label("Your answer").fill("I am asking the carrier now.")
                await page.locator("#escalated", has_text="3").wait_for()
                await page.screenshot(path=ROOT / "docs/images/escalations.png")

                for text in MISSED:
                    await server.post(f"{await server.conversation()}/messages", {"text": text})
                await page.goto(f"{server.url}/#/review")
                await page.get_by_role("button", name="No intent").wait_for()
                await page.screenshot(path=ROOT / "docs/images/review.png")
        finally:
            server.kill()


if __name__ == "__main__":
    asyncio.run(main())
