"""The player of one scenario."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fanfold.conversation.buttons import names
from fanfold.conversation.handle import Conversation
from fanfold.conversation.result import Turn
from fanfold.engine.codec import dumps
from fanfold.engine.errors import FanfoldError
from fanfold.engine.journal import MemoryKey, MemoryValue
from fanfold.engine.secret_refs import from_stored
from fanfold.testing.scenarios import schema
from fanfold.testing.scenarios.cases import ScenarioCase, UnreadableScenario
from fanfold.testing.scenarios.clock import VirtualClock
from fanfold.testing.scenarios.compare import differences
from fanfold.testing.scenarios.document import ScenarioError
from fanfold.testing.scenarios.mocked_project import MockedProject


@dataclass(frozen=True)
class ScenarioResult:
    """A scenario's result. Each of `failures` starts with its `file:line`."""

    name: str
    file: str
    failures: list[str]
    seconds: float


@dataclass(frozen=True)
class Played:
    """A turn, with each tool's calls in it and the variables after it."""

    turn: Turn
    calls: dict[str, list[Any]]
    variables: dict[str, Any]


def play(
    project: Path, case: ScenarioCase | UnreadableScenario, model: str | None = None
) -> ScenarioResult:
    """`model` answers in scenarios that script none. With neither, there is no model.

    Raises `FanfoldError` only for what would stop every scenario, such as a broken project.
    """
    if isinstance(case, UnreadableScenario):
        return ScenarioResult(case.name or str(case.path), str(case.path), case.faults, 0.0)
    began = time.perf_counter()
    failures = _run(project, case, model, lambda index, played: _unmet(case, index, played))
    return ScenarioResult(case.name, str(case.document.path), failures, time.perf_counter() - began)


def observe(project: Path, case: ScenarioCase) -> list[Played]:
    """The turns whatever is expected of them, as far as the first that cannot be played."""
    turns: list[Played] = []

    def keep(_: int, played: Played) -> list[str]:
        turns.append(played)
        return []

    _run(project, case, None, keep)
    return turns


_Check = Callable[[int, Played], list[str]]


def _run(path: Path, case: ScenarioCase, model: str | None, check: _Check) -> list[str]:
    clock = VirtualClock(case.scenario.time)
    try:
        return clock.run(_play(path, case, clock, model, check))
    except ScenarioError as error:
        return [str(error)]
    except FanfoldError:
        raise
    except Exception as error:
        return [f"{case.at()}: {_told(error)}"]


async def _play(
    path: Path, case: ScenarioCase, clock: VirtualClock, model: str | None, check: _Check
) -> list[str]:
    scenario, mocked = case.scenario, MockedProject(path, case, clock.store, model)
    host = scenario.model_dump(include={"user_id", "channel", "context", "variables"})
    earlier: list[Turn] = []
    async with mocked.project as project:
        try:
            chat = project.conversation(**host)
            await mocked.services.store.remember(_memory(scenario))
        except FanfoldError as refusal:
            return [f"{case.at()}: {refusal}"]
        for index, step in enumerate(scenario.turns):
            clock.skipped += step.after
            mocked.turn, mocked.tools.calls = step, {}
            if step.variables:
                preset = {} if earlier else host
                given = preset | {"variables": preset.get("variables", {}) | step.variables}
                chat = project.conversation(chat.id, **given)
            try:
                earlier.append(await _take(chat, step, earlier))
                stored = await clock.store.conversation(chat.id)
                assert stored is not None and stored.state is not None
                variables = from_stored(stored.state)["thread"]["variables"]
                failures = check(index, Played(earlier[-1], mocked.tools.calls, variables))
            except Exception as error:
                return [f"{case.at('turns', index)}: {_told(error)}"]
            if mocked.faults or failures:  # later turns would only fail for the same cause
                return [*dict.fromkeys(mocked.faults), *failures]
    return mocked.unused()


def _memory(scenario: schema.Scenario) -> dict[MemoryKey, MemoryValue | None]:
    owners = {"user": scenario.user_id or "", "project": ""}
    return {
        MemoryKey(scope, owners[scope], path): MemoryValue(dumps(value))
        for scope, values in scenario.memory.items()
        for path, value in values.items()
    }


async def _take(chat: Conversation, step: schema.ScenarioTurn, earlier: Sequence[Turn]) -> Turn:
    if step.start:
        return await chat.start()
    if step.person or step.resolve:
        return await chat.human(step.person, resolve=step.resolve)
    return await chat.send(
        step.say,
        reply_to=_reply_to(step, earlier),
        context=step.context,
        attachments=step.attachments,
    )


def _reply_to(step: schema.ScenarioTurn, earlier: Sequence[Turn]) -> str | None:
    """Ids are new in every play, so a button goes by its label and a question by its place."""
    question = None
    if step.question is not None:
        asked = next((turn.questions for turn in reversed(earlier) if turn.questions), [])
        if step.question > len(asked):
            raise FanfoldError(f"there is no question {step.question}; {len(asked)} were asked")
        question = asked[step.question - 1].id
    if step.press is None:
        return question or step.reply_to
    offered = next((turn.actions for turn in reversed(earlier) if turn.actions), [])
    for action in offered:
        if action.label == step.press and (question is None or names(action.id, question)):
            return action.id
    labels = ", ".join(repr(action.label) for action in offered) or "none"
    raise FanfoldError(f"there is no button {step.press!r}; on offer: {labels}")


def _unmet(case: ScenarioCase, index: int, played: Played) -> list[str]:
    expect = case.scenario.turns[index].expect
    if case.scenario.strict:
        expect = expect.model_copy(
            update={"calls": {tool: [] for tool in played.calls} | expect.calls}
        )
    return [
        f"{case.at('turns', index, 'expect', *key)}: {text}"
        for key, text in differences(expect, played.turn, played.variables, played.calls)
    ]


def _told(error: Exception) -> str:
    if isinstance(error, FanfoldError):
        return str(error)
    return f"playing it raised {type(error).__name__}: {error}"
