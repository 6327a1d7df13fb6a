"""A conversation, loaded from its store. Credentials are hidden in it, and nothing else is."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from fanfold.conversation.state.records import TurnInput
from fanfold.engine.errors import FanfoldError
from fanfold.engine.journal import RunInfo
from fanfold.engine.secret_refs import for_display, from_stored
from fanfold.engine.sensitive import SensitiveValues
from fanfold.engine.store import Store

_ENCRYPTED = re.compile(r'"\[redacted:encrypted:[\w=-]+]"')


@dataclass(frozen=True)
class LoadedStep:
    """A stored step. `end` is the data of its `step_end`. `value` is its result or its failure."""

    path: str
    end: dict[str, Any]
    value: Any

    @property
    def kind(self) -> str:
        return str(self.end["kind"])

    def is_under(self, other: "LoadedStep") -> bool:
        return self.path.startswith(f"{other.path}/")


@dataclass(frozen=True)
class LoadedTurn:
    """A stored turn.

    `number` counts from 1, and `steps` are in the order in which they began.

    `credentials` are those that it holds encrypted. The store leaves a short one as it is inside a
    text or a result, so it has to be looked for.
    """

    number: int
    run: RunInfo
    given: TurnInput
    result: dict[str, Any]
    steps: list[LoadedStep]
    credentials: set[str] = field(repr=False)


@dataclass(frozen=True)
class LoadedConversation:
    """A stored conversation.

    `pruned` numbers the turns whose runs are gone, and `settled` those that left a call in doubt
    which no longer is. `sensitive` are the values, `guesses` the texts that may hold one, and
    `removed` what guardrails took out.
    """

    id: str
    user_id: str | None
    context: dict[str, Any]
    messages: list[str]
    turns: list[LoadedTurn]
    pruned: list[int]
    settled: list[int]
    sensitive: set[str]
    guesses: set[str]
    removed: set[str]


async def read_conversation(store: Store, id: str) -> LoadedConversation:
    """Raises `FanfoldError` if the store's project has no such conversation."""
    if (info := await store.conversation(id)) is None:
        raise FanfoldError(await _not_found(store, id))
    listed = (await store.runs(conversation=id))[::-1]
    messages = await store.messages(id)
    began = {message.run: message.at for message in messages}
    began |= {run.spec.id: run.started for run in listed}
    turns, pruned = [], []
    for number, run_id in enumerate(sorted(began, key=began.__getitem__), 1):
        if (run := await store.run(run_id)) is None:
            pruned.append(number)
        else:
            turns.append(await _turn(store, run, number))
    open_doubts = {(each.call.run, each.call.path) for each in await store.doubts(conversation=id)}
    settled = [
        turn.number
        for turn in turns
        for step in turn.steps
        if step.kind == "tool" and step.end["status"] == "in_doubt" and step.end.get("attempts")
        if (turn.run.spec.id, step.path) not in open_doubts
    ]
    entries = await store.sensitive_in(id)
    lasting = {json.loads(entry) for entry in entries if entry.startswith('"')}
    by_run = [SensitiveValues(entries, run_id) for run_id in began]
    guesses = {text for each in by_run for text in each.guesses}
    removed = {text for each in by_run for text in each.passing - each.guesses}
    texts = [for_display(message.text) for message in messages]
    context = for_display(info.profile).get("context") or {}
    return LoadedConversation(
        id, info.user_id, context, texts, turns, pruned, settled, lasting, guesses, removed
    )


async def _not_found(store: Store, id: str) -> str:
    if owners := await store.projects(conversation=id):
        return f"conversation {id!r} belongs to the project `{owners[0]}`; name that one's folder"
    if (run := await store.run(id)) is not None and run.spec.conversation is not None:
        return f"{id} is a run; its conversation is {run.spec.conversation}"
    return f"no conversation {id!r:.80} in this store; `fanfold runs` lists them"


async def _turn(store: Store, run: RunInfo, number: int) -> LoadedTurn:
    records = await store.records(run.spec.id)
    values = {each.path: for_display(each.value) for each in records}
    events = await store.events(run.spec.id)
    ends = {each.path: json.loads(each.data) for each in events if each.type == "step_end"}
    paths = dict.fromkeys(each.path for each in events if each.type == "step_start")
    steps = [LoadedStep(path, ends[path], values.get(path)) for path in paths if path in ends]
    given = TurnInput(**for_display(run.spec.input))
    stored = (run.spec.input, *(each.value for each in records))
    credentials = {from_stored(each) for text in stored for each in _ENCRYPTED.findall(text)}
    result = json.loads(run.result or "null") or {}
    return LoadedTurn(number, run, given, result, steps, credentials)
