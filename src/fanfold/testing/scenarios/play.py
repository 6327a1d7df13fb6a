"""Finding a project's scenarios, and playing one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fanfold.conversation.events import EVENT_TYPES
from fanfold.engine.errors import LimitExceeded, SettingsError
from fanfold.engine.secret_refs import from_stored
from fanfold.settings import load_settings
from fanfold.settings.reader import suggestion
from fanfold.testing.scenarios.clock import VirtualClock
from fanfold.testing.scenarios.compare import differences
from fanfold.testing.scenarios.document import read_documents
from fanfold.testing.scenarios.schema import Case, cases_in
from fanfold.testing.scenarios.stage import Stage


@dataclass(frozen=True)
class Result:
    """Each of `failures` starts with its `file:line`."""

    name: str
    file: str
    failures: list[str]
    seconds: float


def find_cases(project: Path, files: Sequence[Path] = (), keyword: str = "") -> list[Case]:
    """Read every scenario before any is played. Raises `SettingsError`, also if there is none."""
    if not project.is_dir():
        raise SettingsError(f"{project} is not a project's folder")
    limits, folder = load_settings(project).limits, project / "tests"
    files = files or sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".yaml", ".yml"))
    cases = []
    for file in files:
        if not file.is_file():
            raise SettingsError(f"{file} is not a file")
        found = [case for document in read_documents(file, limits) for case in cases_in(document)]
        if not found:
            raise SettingsError(f"{file} holds no scenario; give it `turns`, or delete it")
        cases += [case for case in found if keyword.casefold() in case.name.casefold()]
    if not cases:
        which = f" with {keyword!r} in its name" if keyword else ""
        raise SettingsError(f"{folder} has no scenario{which}; `fanfold new` writes some to copy")
    for case in cases:
        _check_event_names(case)
    return cases


def play(project: Path, case: Case, model: str | None = None) -> Result:
    """`model` answers in scenarios that script none. With neither, there is no model."""
    clock, began = VirtualClock(), time.perf_counter()
    failures = clock.run(_play(project, case, clock, model))
    return Result(case.name, str(case.document.path), failures, time.perf_counter() - began)


async def _play(path: Path, case: Case, clock: VirtualClock, model: str | None) -> list[str]:
    scenario, stage = case.scenario, Stage(path, case, clock.store, model)
    host = scenario.model_dump(include={"user_id", "channel", "context", "variables"})
    async with stage.project as project:
        chat = project.conversation(**host)
        for index, step in enumerate(scenario.turns):
            clock.skipped += step.after
            stage.turn, stage.calls = step, {}
            try:
                turn = await (
                    chat.start() if step.start else chat.send(step.say, reply_to=step.reply_to)
                )
            except (LimitExceeded, SettingsError) as refusal:
                return [f"{case.at('turns', index)}: {refusal}"]
            stored = await clock.store.conversation(chat.id)
            assert stored is not None and stored.state is not None
            variables = from_stored(stored.state)["thread"]["variables"]
            failures = [
                f"{case.at('turns', index, 'expect', *key)}: {text}"
                for key, text in differences(step.expect, turn, variables, stage.calls)
            ]
            if stage.faults or failures:  # later turns would only fail for the same cause
                return [*dict.fromkeys(stage.faults), *failures]
    return stage.unused()


def _check_event_names(case: Case) -> None:
    """A misspelt name under `no_events` would pass for ever."""
    for index, turn in enumerate(case.scenario.turns):
        for at, name in enumerate(turn.expect.no_events):
            if name not in EVENT_TYPES:
                place = case.at("turns", index, "expect", "no_events", at)
                fix = suggestion(name, sorted(EVENT_TYPES))
                raise SettingsError(f"{place}: there is no event `{name}`; {fix}")
