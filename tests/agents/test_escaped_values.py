"""A credential or sensitive value is hidden however an error has spelled it."""

import html
from pathlib import Path
from urllib.parse import quote, urlencode

import httpx
import pytest
import requests
from yarl import URL

from fanfold import ToolContext
from tests.store_bytes import readable

LOOKUP = """
AGENT: Desk
GOAL: "Find the customer"
TOOLS:
  find() -> object
MEMORY:
  session:
    - contact
      SENSITIVE: true
FLOW:
  look:
    REASONING: false
    CALL: find
    THEN: COMPLETE
"""
BASE = "http://shop.example/"
SPELLINGS = {
    "urlencode": lambda value: urlencode({"q": value}),
    "path": quote,
    "twice": lambda value: urlencode({"next": urlencode({"q": value}, quote_via=quote)}),
    "httpx": lambda value: httpx.URL(BASE, params={"q": value}),
    "requests": lambda value: requests.Request("GET", BASE, params={"q": value}).prepare().url,
    "aiohttp": lambda value: URL(BASE).with_query(q=value),
    "repr": repr,
    "page": html.escape,
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("value", ["Zk9x/Qm+zebra==", "ada+zebra@example.com", "é 1 \"zebra\\ <&'"])
@pytest.mark.parametrize("kind", ["credential", "sensitive"])
async def test_an_error_does_not_give_a_value_away(load, disk, kind, value, spell):
    def find(ctx: ToolContext):
        raise RuntimeError(f"404 for {spell(value)}")

    project = await load(LOOKUP, tools=[find], store=disk)
    if kind == "credential":
        chat = project.conversation("c", context={"access_token": value})
    else:
        chat = project.conversation("c", variables={"contact": value})
    turn = await chat.send("Find me")
    assert "404 for" in turn.requests[0].reason
    assert "zebra" not in str(turn.to_dict())
    if kind == "credential":
        assert b"zebra" not in readable(Path().glob("*.db*"))
