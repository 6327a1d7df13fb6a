"""A Chat Completions endpoint on loopback. It prints its port, and a model's name sets its pace.

`instant` answers at once and `slow` after 200 ms. While a gate is shut, `slow` waits for 200
calls, answers 100 of them and holds the rest. `desk` answers at once too, and routes a
supervisor's message to three specialists.
"""

import asyncio
import json
from collections import Counter
from uuid import uuid4

from aiohttp import web

GATED_CALLS = 200
SPECIALISTS = {
    "Spa": "I'd like a massage this evening",
    "Taxi": "I need a taxi to the airport",
    "Laundry": "please wash my shirts",
}


def reply(finish_reason, **message):
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", **message},
    }
    usage = {"prompt_tokens": 20, "completion_tokens": 7, "total_tokens": 27}
    head = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "benchmark"}
    return json.dumps(head | {"choices": [choice], "usage": usage}).encode()


def routing_call(name, request):
    function = {"name": f"delegate_to_{name}", "arguments": json.dumps({"request": request})}
    return {"id": f"call_{name}", "type": "function", "function": function}


ANSWER = reply("stop", content="An answer of a few words.")
ROUTING = reply("tool_calls", tool_calls=[routing_call(*each) for each in SPECIALISTS.items()])


def desk_reply(body):
    """No two are the same, so that neither a store nor a cache can gain by repeats."""
    if body["messages"][-1]["role"] == "user" and "delegate_to_Spa" in str(body.get("tools")):
        return ROUTING.replace(b"chatcmpl-1", uuid4().hex.encode())
    answer = reply("stop", content=f"That is booked for you, as number {uuid4().hex[:8]}.")
    return answer.replace(b"chatcmpl-1", uuid4().hex.encode())


class Endpoint:
    def __init__(self):
        self.answered = Counter()
        self.held = None
        self.half_answered = asyncio.Event()

    async def complete(self, request):
        body = await request.json()
        if self.held is not None:
            await self.wait_at_the_gate()
        elif body["model"] == "slow":
            await asyncio.sleep(0.2)
        answer = desk_reply(body) if body["model"] == "desk" else ANSWER
        response = web.Response(body=answer, content_type="application/json")
        await response.prepare(request)
        await response.write_eof()
        self.answered[str(body["messages"][0]["content"])] += 1
        if self.answered.total() == GATED_CALLS // 2:
            self.half_answered.set()
        return response

    async def wait_at_the_gate(self):
        self.held.append(turn := asyncio.Event())
        if len(self.held) == GATED_CALLS:
            for each in self.held[: GATED_CALLS // 2]:
                each.set()
        await turn.wait()

    async def shut(self, request):
        self.answered.clear()
        self.half_answered.clear()
        self.held = []
        return web.json_response(None)

    async def halfway(self, request):
        await self.half_answered.wait()
        return web.json_response(None)

    async def open(self, request):
        self.held = None
        return web.json_response(None)

    async def count(self, request):
        return web.json_response({"calls": self.answered.total(), "prompts": len(self.answered)})


async def main():
    endpoint, app = Endpoint(), web.Application()
    app.router.add_post("/v1/chat/completions", endpoint.complete)
    for name in ("shut", "halfway", "open", "count"):
        app.router.add_get(f"/v1/{name}", getattr(endpoint, name))
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
