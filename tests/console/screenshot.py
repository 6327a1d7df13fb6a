"""Takes the README's picture again: python -m tests.console.screenshot"""

import asyncio
import shutil
import tempfile
from pathlib import Path

from tests.console.browser import chromium, say
from tests.server.serving import Server

ROOT = Path(__file__).parents[2]


async def main():
    with tempfile.TemporaryDirectory() as scratch:
        desk = Path(shutil.copytree(ROOT / "examples/support-desk", Path(scratch, "support-desk")))
        server = await Server(desk).ready()
        try:
            async with chromium() as browser:
                page = await browser.new_page(viewport={"width": 1280, "height": 860})
                await page.goto(server.url)
                await say(page, "Is order 1038 under warranty, can I return it, and where is it?")
                await page.get_by_text("0 model calls").wait_for()
                await page.screenshot(path=ROOT / "docs/images/console.png")
        finally:
            server.kill()


if __name__ == "__main__":
    asyncio.run(main())
