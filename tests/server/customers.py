"""A customer of a served project, and a shop that asks and confirms with no model."""

import copy

KEY = "an-operators-key"
SITE = "https://shop.example"

SHOP = """\
AGENT: Refunder
GOAL: "Refund an order"
TOOLS:
  refund(order: number) -> object
    description: "Refund the order"
    side_effects: true
    confirm: always
FLOW:
  ask:
    REASONING: false
    GATHER:
      - order:
          type: number
          prompt: "Which order?"
    THEN: pay
  pay:
    REASONING: false
    CALL: refund
      WITH:
        order: order
    RESPOND: "Refunded."
    THEN: COMPLETE
"""


def shop(desk):
    """Put the shop in place of the desk's agents. Its tool can be held back as theirs can."""
    for path in (desk.folder / "agents").iterdir():
        path.unlink()
    desk.write("agents/shop.agent.abl", SHOP)
    tool = "async def refund(order: float):\n    return await through('refund')\n"
    desk.write("tools.py", f"from gate import through\n\n{tool}")
    desk.write("fanfold.toml", "")


def holding(server, token):
    """A client of the server that has this token in place of the key, or with None nothing."""
    client = copy.copy(server)
    client.key = token
    return client


async def customer_of(server, **fields):
    """A client with a new token, and with its conversation's `id` and operator's `path`."""
    opened = await server.post("/v1/sessions", fields)
    client = holding(server, opened["token"])
    client.id, client.path = opened["conversation"], f"/v1/conversations/{opened['conversation']}"
    return client


async def say(customer, text, **fields):
    return await customer.post("/v1/session/messages", {"text": text, **fields})


async def history(customer):
    return [(m["role"], m["text"]) for m in (await customer.get("/v1/session"))["messages"]]


async def escalated(server, id="c"):
    """A customer of the desk whom a person has."""
    await server.conversation(id=id, variables={"angry": True, "room": 12})
    customer = await customer_of(server, conversation=id)
    assert (await say(customer, "This is no good"))["status"] == "escalated"
    return customer
