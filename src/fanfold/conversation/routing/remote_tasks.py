"""The tasks that a run has started at remote agents, and cancelling those that it gives up on."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from fanfold.conversation import events
from fanfold.engine.codec import Codec, codec_for, dumps
from fanfold.engine.errors import StepError, StepTimeout
from fanfold.engine.fanout import fan_out
from fanfold.engine.journal import JsonText, SideEffect
from fanfold.engine.outcomes import Failure
from fanfold.engine.scope import Scope
from fanfold.engine.secret_refs import from_stored, to_stored
from fanfold.engine.threads import in_thread
from fanfold.settings import Settings
from fanfold.tools.a2a_wire import NEEDS_EXTRA, RemoteTask
from fanfold.tools.addresses import check_address
from fanfold.tools.placeholders import PlaceholderValues
from fanfold.tools.request import build_headers

if TYPE_CHECKING:
    from fanfold.tools.a2a_client import Peer

_CANCEL_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class Sent:
    """A message that was taken, with its `task` as it was then, and the `endpoint` as authored.

    The `wait` for the task has `ended` once its end was seen. It is `abandoned` once the agent
    may have been asked to cancel it.
    """

    task: RemoteTask
    at: float
    endpoint: str = ""
    wait: Literal["open", "ended", "abandoned"] = "open"

    def stored(self) -> JsonText:
        return to_stored(dumps(SENT.dump(self)))


def _restore(data: Any) -> Sent:
    """An operator who settles a message as done may give the agent's answer, as text."""
    if isinstance(data, dict) and data.keys() >= {"task", "at"}:
        fields: dict[str, Any] = data | {"task": RemoteTask(**data["task"])}
        return Sent(**fields)
    return Sent(RemoteTask(state="completed", text=data if isinstance(data, str) else ""), 0)


SENT: Codec[Sent] = Codec(codec_for(Sent).dump, _restore)


@asynccontextmanager
async def connect(
    scope: Scope, settings: Settings, name: str, endpoint: str
) -> AsyncIterator["Peer"]:
    values, bound = PlaceholderValues(settings.config), settings.remotes.get(name)
    url = values.fill((bound and bound.url) or endpoint, str)
    check_address(url)
    client = await _client(scope)
    headers = build_headers(f"remote {name}", bound.headers if bound else {}, values)
    async with client.connect(url, headers, scope.run.rules.limits.model_reply_bytes) as peer:
        yield peer


async def _client(scope: Scope) -> ModuleType:
    if find_spec("a2a") is None:
        raise StepError(NEEDS_EXTRA, permanent=True)
    with scope.waiting():
        return await in_thread(lambda: import_module("fanfold.tools.a2a_client"))


async def cancel_unfinished(scope: Scope, settings: Settings) -> None:
    """Ask, once and briefly, that the tasks under `scope` whose end was not seen be cancelled.

    They stay in doubt whatever the answer, since an agent may have acted before it was stopped.
    """
    known = scope.side_effects
    tasks = [(call, sent) for call in known.under(scope) if (sent := _unfinished(call))]
    if not tasks:
        return
    for call, sent in tasks:
        known.mark(call, "in_doubt", replace(sent, wait="abandoned").stored())
    outcomes = await fan_out(tasks, lambda task: _cancel(scope, settings, *task))
    for (call, sent), outcome in zip(tasks, outcomes, strict=True):
        event, task = events.a2a_cancel_requested, sent.task.id
        if isinstance(outcome, Failure):
            scope.emit(event, target=call.agent, task=task, error=outcome.message)
        else:
            scope.emit(event, target=call.agent, task=task, state=outcome.value)


def _unfinished(call: SideEffect) -> Sent | None:
    is_message = call.tool == call.agent and call.path.rpartition("/")[2].startswith("send#")
    if not is_message or call.result is None:
        return None
    sent = _restore(from_stored(call.result))
    return None if sent.task.settled or sent.wait == "ended" else sent


async def _cancel(scope: Scope, settings: Settings, call: SideEffect, sent: Sent) -> str:
    await _client(scope)  # a slow import is not the agent's time
    try:
        async with (
            asyncio.timeout(_CANCEL_SECONDS),
            connect(scope, settings, call.agent, sent.endpoint) as peer,
        ):
            return (await peer.cancel(sent.task.id)).state
    except TimeoutError:
        raise StepTimeout(f"{call.agent} did not answer within {_CANCEL_SECONDS:g}s") from None
