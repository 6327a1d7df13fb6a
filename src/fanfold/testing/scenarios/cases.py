"""The loader of a project's scenarios."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fanfold.conversation.events import EVENT_TYPES
from fanfold.engine.errors import SettingsError
from fanfold.engine.limits import Limits
from fanfold.settings import load_settings
from fanfold.settings.reader import suggestion
from fanfold.testing.scenarios.document import Key, ScenarioError, YamlDocument, read_documents
from fanfold.testing.scenarios.schema import Scenario, UnknownKey


@dataclass(frozen=True)
class ScenarioCase:
    """A scenario, and its place in a file."""

    scenario: Scenario
    document: YamlDocument
    key: Key

    @property
    def name(self) -> str:
        return self.scenario.name or self.at()

    def at(self, *key: str | int) -> str:
        return self.document.at((*self.key, *key))


@dataclass(frozen=True)
class UnreadableScenario:
    """A scenario, or a whole file, that cannot be played. It has a `name` if that can be read."""

    name: str | None
    path: Path
    faults: list[str]


def find_cases(
    project: Path, files: Sequence[Path] = (), keyword: str = ""
) -> list[ScenarioCase | UnreadableScenario]:
    """Raises `SettingsError` if there is none. One whose name cannot be read fits any `keyword`."""
    if not project.is_dir():
        raise SettingsError(f"{project} is not a project's folder")
    if missing := [file for file in files if not file.is_file()]:
        raise SettingsError(f"{missing[0]} is not a file")
    limits, folder = load_settings(project).limits, project / "tests"
    named = (each for each in folder.rglob("*") if each.suffix.lower() in (".yaml", ".yml"))
    cases = [
        case
        for file in files or sorted(each for each in named if not each.is_dir())
        for case in _cases_of(file, limits)
        if case.name is None or keyword.casefold() in case.name.casefold()
    ]
    if not cases:
        which = f" with {keyword!r} in its name" if keyword else ""
        raise SettingsError(f"{folder} has no scenario{which}; `fanfold new` writes some to copy")
    return cases


def _cases_of(file: Path, limits: Limits) -> list[ScenarioCase | UnreadableScenario]:
    try:
        found = [case for document in read_documents(file, limits) for case in cases_in(document)]
    except ScenarioError as error:
        return [UnreadableScenario(None, file, [str(error)])]
    empty = f"{file}:1: it holds no scenario; give it `turns`, or delete it"
    return found or [UnreadableScenario(None, file, [empty])]


def cases_in(document: YamlDocument) -> Iterator[ScenarioCase | UnreadableScenario]:
    """A document is one scenario or a list of them."""
    listed = isinstance(document.data, list)
    for index, data in enumerate(document.data if listed else [document.data]):
        key: Key = (index,) if listed else ()
        try:
            case = ScenarioCase(Scenario.model_validate(data), document, key)
            faults = list(_unknown_events(case))
        except ValidationError as error:
            faults = [_fault(document, key, dict(each)) for each in error.errors()]
        if not faults:
            yield case
            continue
        name = data.get("name") if isinstance(data, dict) else None
        named = str(name) if isinstance(name, str) else None
        yield UnreadableScenario(named, document.path, list(dict.fromkeys(faults)))


def _unknown_events(case: ScenarioCase) -> Iterator[str]:
    """A misspelt name under `no_events` would pass for ever."""
    for index, turn in enumerate(case.scenario.turns):
        for at, name in enumerate(turn.expect.no_events):
            if name not in EVENT_TYPES:
                place = case.at("turns", index, "expect", "no_events", at)
                fix = suggestion(name, sorted(EVENT_TYPES))
                yield f"{place}: there is no event `{name}`; {fix}"


def _fault(document: YamlDocument, key: Key, error: dict[str, Any]) -> str:
    cause, place = error.get("ctx", {}).get("error"), (*key, *error["loc"])
    if isinstance(cause, UnknownKey):
        return f"{document.at((*place, cause.key))}: {cause}"
    name = next((part for part in reversed(place) if isinstance(part, str)), "a scenario")
    problem = "write it as `key: value` lines" if error["type"] == "model_type" else error["msg"]
    told = cause if isinstance(cause, ValueError) else f"{name}: {problem}"
    return f"{document.at(place)}: {told}"
