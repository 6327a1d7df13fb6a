"""The project as an A2A agent, behind the SDK's JSON-RPC dispatcher."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils import errors
from fastapi import Request, Response
from google.protobuf.json_format import MessageToDict, ParseDict

from fanfold.abl.expressions.env import Env
from fanfold.conversation.delivery import mark_followed
from fanfold.conversation.routing.catalog import label, local_intents
from fanfold.conversation.state.records import TurnInput
from fanfold.engine.codec import digest
from fanfold.engine.errors import FanfoldError
from fanfold.engine.journal import ENDED
from fanfold.server.a2a.push import check_callback, push
from fanfold.server.a2a.tasks import UNFINISHED, as_task, has_questions, latest_turn, state_of
from fanfold.server.problems import Problem, problem_of
from fanfold.server.run_tasks import RunTask
from fanfold.server.service import Service
from fanfold.tools.a2a_wire import whole_numbers

Updates = AsyncGenerator[types.Task | types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent]


class ProjectAgent(RequestHandler):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._dispatcher = JsonRpcDispatcher(request_handler=self, enable_v0_3_compat=True)

    async def handle(self, request: Request) -> Response:
        return await self._dispatcher.handle_requests(request)

    def card(self, url: str, keyed: bool) -> dict[str, Any]:
        """One card for both versions: the SDK adds the fields that 0.3 requires."""
        folder = self._service.release.folder
        program, agent = folder.program, folder.program.agents[folder.entry]
        about = agent.description or agent.goal.render(Env({})).partition("\n")[0]
        skills = {i.name: label(agent, program, i.name) for i in local_intents(agent, program)}
        pushes = bool(folder.settings.server.callback_hosts)
        key = {
            "securitySchemes": {"key": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
            "securityRequirements": [{"schemes": {"key": {}}}],
        }
        card = (key if keyed else {}) | {
            "name": agent.name,
            "description": about,
            "version": agent.version,
            "supportedInterfaces": [
                {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version}
                for version in ("1.0", "0.3")
            ],
            "capabilities": {"streaming": True, "pushNotifications": pushes},
            "defaultInputModes": ["text/plain"],
            "defaultOutputModes": ["text/plain", "application/json"],
            "skills": [
                {"id": name, "name": name, "description": text, "tags": [name]}
                for name, text in (skills or {agent.name: about}).items()
            ],
        }
        return agent_card_to_dict(ParseDict(card, types.AgentCard()))

    @validate_request_params
    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_a2a_errors():
            id = await self._start(params, context)
            return await (self._task if params.configuration.return_immediately else self._end)(id)

    @validate_request_params
    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> Updates:
        with _as_a2a_errors():
            async for update in self._updates(await self._start(params, context)):
                yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> Updates:
        with _as_a2a_errors():
            state = state_of(await latest_turn(self._service.store, params.id))
            if state not in UNFINISHED:
                raise errors.UnsupportedOperationError("that task has ended; get it instead")
            async for update in self._updates(params.id):
                yield update

    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_a2a_errors():
            return await self._task(params.id)

    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_a2a_errors():
            service = self._service
            run = await latest_turn(service.store, params.id)
            if state_of(run) not in UNFINISHED:
                raise errors.TaskNotCancelableError
            if run.status not in ENDED:
                await service.cancel(run.spec)
                run = await latest_turn(service.store, params.id)
            if has_questions(run):  # a cancelled turn leaves open those that it was answering
                intake = service.release.project.intake(run.spec.conversation)
                spec = await intake.accept(TurnInput(type="cancel"), None, await intake.open())
                await service.take_turn(spec).result()
            return await self._task(params.id)

    async def _unsupported(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise errors.UnsupportedOperationError

    on_list_tasks = on_get_extended_agent_card = _unsupported
    on_create_task_push_notification_config = on_get_task_push_notification_config = _unsupported
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _unsupported

    async def _start(self, params: types.SendMessageRequest, context: ServerCallContext) -> str:
        """Store the message's turn, and give its task's id. A repeated message runs once."""
        service, message = self._service, params.message
        config = params.configuration.task_push_notification_config
        if config.url:
            check_callback(config.url, service.settings.server.callback_hosts)
        if any(part.WhichOneof("content") != "text" for part in message.parts):
            raise errors.ContentTypeNotSupportedError("this agent takes text parts only")
        conversation = message.context_id or f"c_{digest(message.message_id)[:20]}"
        asking = await latest_turn(service.store, message.task_id) if message.task_id else None
        if asking is not None:
            if message.context_id not in ("", asking.spec.conversation):
                raise errors.InvalidParamsError("that task belongs to another context")
            conversation = asking.spec.conversation or conversation
        variables = whole_numbers(MessageToDict(message.metadata))
        intake = service.release.project.intake(conversation, channel="a2a", variables=variables)
        given = intake.check_message("\n".join(part.text for part in message.parts))
        spec = await intake.accept(given, message.message_id, await intake.open())
        if asking and asking.spec.id != spec.id and state_of(asking) != "INPUT_REQUIRED":
            raise errors.UnsupportedOperationError("that task awaits no message; start a new one")
        await mark_followed(service.store, spec)
        await service.take_turn(spec).stored()
        id = message.task_id or spec.id
        if config.url and service.tasks.get(key := ("push", spec.id, config.url)) is None:

            async def tell(_: RunTask) -> None:
                older = "/" in context.state["method"]  # as in 0.3's message/send
                await push(config, await self._end(id), older=older)

            service.tasks.add(key, RunTask(service.release, spec.id, conversation, None, tell))
        return id

    async def _task(self, id: str) -> types.Task:
        store, program = self._service.store, self._service.release.folder.program
        return await as_task(store, program, id, await latest_turn(store, id))

    async def _end(self, id: str) -> types.Task:
        service = self._service
        run = (await latest_turn(service.store, id)).spec.id
        with service.feed.subscribe(("run", run)) as subscription:
            while (found := await service.store.run(run)) and found.status not in ENDED:
                if service.draining and service.tasks.get(run) is None:
                    raise errors.InternalError("the server is stopping; ask for the task again")
                await subscription.wait()
        return await self._task(id)

    async def _updates(self, id: str) -> Updates:
        first = await self._task(id)
        yield first
        if first.status.state == types.TaskState.TASK_STATE_WORKING:
            task = await self._end(id)
            names: dict[str, Any] = {"task_id": id, "context_id": task.context_id}
            for artifact in task.artifacts:
                yield types.TaskArtifactUpdateEvent(**names, artifact=artifact, last_chunk=True)
            yield types.TaskStatusUpdateEvent(**names, status=task.status)


@contextmanager
def _as_a2a_errors() -> Iterator[None]:
    try:
        yield
    except (FanfoldError, Problem) as error:
        problem = problem_of(error)
        callers_fault = problem.status_code in (413, 422) or problem.code == "changed_run"
        kind = errors.InvalidParamsError if callers_fault else errors.InternalError
        raise kind(problem.detail) from None
