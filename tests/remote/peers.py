"""A hotel desk with a local spa and a remote cab firm, and two things to be that firm."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.utils.errors import TaskNotCancelableError
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.applications import Starlette
from starlette.responses import Response

from fanfold.testing import tool_call
from tests.routing.hotel import handoffs, multi, specialist
from tests.server.serving import until

TOOLS = """
import asyncio
from pathlib import Path

HERE = Path(__file__).parent


async def spa():
    with (HERE / "calls").open("a") as file:
        file.write("spa\\n")
    return {"text": "Spa is done."}


async def cabs():
    (HERE / "started").touch()
    while not (HERE / "go").exists():
        await asyncio.sleep(0.02)
    return {"text": "A cab is coming."}
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write(folder, agents, settings=""):
    (folder / "agents").mkdir(parents=True, exist_ok=True)
    (folder / "agents" / "all.agent.abl").write_text(agents)
    (folder / "tools.py").write_text(TOOLS)
    (folder / "fanfold.toml").write_text(settings)
    return folder


def desk_agents(url, *keys):
    routes = handoffs("Spa", "Cabs", Cabs=[f'ENDPOINT: "{url}"', "PROTOCOL: a2a", *keys])
    desk = f'SUPERVISOR: Desk\nGOAL: "Route"\n{multi(strategy="parallel")}{routes}'
    return desk + specialist("Spa")


def routing(prompt):
    """Routes by the words of the message, and merges by repeating the summary."""
    last = prompt.messages[-1]
    if prompt.output is not None:
        return {}
    if last.role == "tool":
        return next(message.text for message in prompt.messages if message.role == "tool")
    wanted = {"Spa": "massage", "Cabs": "cab"}
    names = [name for name, word in wanted.items() if word in last.text]
    return [tool_call(f"handoff_to_{name}", request=wanted[name]) for name in names] or "Hello."


class Firm(AgentExecutor):
    """An agent on the SDK's own server. `pushes` holds the addresses that it was given."""

    def __init__(self):
        self.messages, self.pushes, self.cancelled = [], [], []
        self.go, self.says = asyncio.Event(), "A cab is coming."
        self.asks = self.fails = self.answers_are_lost = False
        self.on_cancel = "stops"

    async def execute(self, context, event_queue):
        self.messages.append(MessageToDict(context.message))
        if context.configuration.HasField("task_push_notification_config"):
            self.pushes.append(context.configuration.task_push_notification_config)
        if context.current_task is None:
            status = types.TaskStatus(state=types.TaskState.TASK_STATE_SUBMITTED)
            task = types.Task(id=context.task_id, context_id=context.context_id, status=status)
            await event_queue.enqueue_event(task)
        update = TaskUpdater(event_queue, context.task_id, context.context_id)
        await update.start_work()
        await self.go.wait()
        if self.fails:
            return await update.failed(update.new_agent_message([types.Part(text="No petrol")]))
        if self.asks and len(self.messages) == 1:
            question = update.new_agent_message([types.Part(text="Where to?")])
            return await update.requires_input(question)
        values = ParseDict({"data": {"returnValues": {"fare": 12}}}, types.Part())
        await update.add_artifact([types.Part(text=self.says), values])
        return await update.complete()

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        if self.on_cancel == "breaks":
            raise NotImplementedError
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def sdk_server(firm, *, sender=None, pushes=True, card_url=None):
    """With no `sender` it takes a callback address and never calls it."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    interface = types.AgentInterface(
        url=card_url or f"{url}/rpc", protocol_binding="JSONRPC", protocol_version="1.0"
    )
    card = types.AgentCard(
        name="Cabs",
        supported_interfaces=[interface],
        capabilities=types.AgentCapabilities(push_notifications=pushes),
    )
    configs = InMemoryPushNotificationConfigStore()
    handler = DefaultRequestHandler(
        firm,
        InMemoryTaskStore(),
        card,
        push_config_store=configs,
        push_sender=sender and sender(configs),
    )

    async def go_on(params, context):
        firm.cancelled.append(params.id)
        if firm.on_cancel == "hangs":
            await firm.go.wait()
        raise TaskNotCancelableError

    if firm.on_cancel in ("refuses", "hangs"):
        handler.on_cancel_task = go_on
    app = Starlette(routes=create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/rpc"))

    async def gateway(scope, receive, send):
        if firm.answers_are_lost and scope["method"] == "POST":
            await app(scope, receive, lambda _: asyncio.sleep(0))
            await Response(status_code=504)(scope, receive, send)
        else:
            await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(gateway, port=port, log_config=None, lifespan="off"))
    serving = asyncio.create_task(server.serve())
    await until(lambda: server.started)
    try:
        yield url
    finally:
        firm.go.set()
        server.should_exit = True
        await serving
