"""A desk that escalates to a connection, which can be held back or broken from outside."""

import json

from tests.server.desk import DESK, TOOLS
from tests.server.serving import until

HOOK = """

async def helpdesk(payload):
    import asyncio, json, os
    from gate import HERE

    def note(name):
        with (HERE / name).open("a") as log:
            print(json.dumps(payload | {"process": os.getpid()}), file=log)

    note("tried.log")
    while (HERE / "hold-helpdesk").exists():
        (HERE / "held").touch()
        await asyncio.sleep(0.01)
    if (HERE / "break-helpdesk").exists():
        raise RuntimeError("the helpdesk is down")
    note("taken.log")
"""


class Helpdesk:
    def __init__(self, desk):
        self.desk = desk
        desk.write("agents/Desk.agent.abl", f"{DESK}  routing:\n    connection: helpdesk\n")
        desk.write("tools.py", TOOLS + HOOK)
        desk.settings("[runtime]\ntool_timeout = 600")
        for name in ("tried.log", "taken.log"):
            desk.write(name, "")

    def messages(self, log):
        lines = (self.desk.folder / f"{log}.log").read_text().split("\n")[:-1]
        return [each for each in map(json.loads, lines) if each["type"] == "message"]

    def mend(self):
        (self.desk.folder / "break-helpdesk").unlink()

    async def takes(self, *texts):
        """It gets these in order, each once, and each with one key however often it was tried."""
        await until(lambda: len(self.messages("taken")) >= len(texts))
        taken = self.messages("taken")
        assert [each["text"] for each in taken] == list(texts)
        keys = {each["text"]: each["idempotency_key"] for each in taken}
        assert len(set(keys.values())) == len(texts)
        assert all(keys[each["text"]] == each["idempotency_key"] for each in self.messages("tried"))


async def escalated(server, **fields):
    chat = await server.conversation(variables={"angry": True}, **fields)
    assert (await server.post(f"{chat}/messages", {"text": "Awful"}))["status"] == "escalated"
    return chat
