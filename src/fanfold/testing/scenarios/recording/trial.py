"""The replay of a draft, to learn which stored turns it repeats.

Expectations come from the play with stand-ins, once that is known to repeat the stored turn. So
whatever an agent derives from a private value, such as a card's last digits, is the stand-in's.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from fanfold.project.folder import Folder
from fanfold.project.stored_conversation import LoadedTurn
from fanfold.testing.scenarios.cases import ScenarioCase, UnreadableScenario, cases_in
from fanfold.testing.scenarios.document import ScenarioError, parse_documents
from fanfold.testing.scenarios.play import observe
from fanfold.testing.scenarios.recording.draft import Replace, draft
from fanfold.testing.scenarios.recording.expectations import (
    TurnOutcome,
    agrees,
    expectation,
    played_outcome,
    stored_outcome,
)
from fanfold.testing.scenarios.recording.writing import to_yaml

_LATER = 61  # seconds between two plays, so that neither the second nor the minute is the same


class DraftReplay:
    """Two plays of some turns with stand-ins and, where those differ from the store, without."""

    def __init__(self, folder: Folder, turns: Sequence[LoadedTurn], replace: Replace) -> None:
        self.folder, self.turns, self.replace = folder, turns, replace
        self._disguised = self._plays(replace)

    @cached_property
    def _real(self) -> list[tuple[TurnOutcome, TurnOutcome]]:
        return self._plays(_unchanged)

    def is_exact(self, at: int) -> bool:
        stored = stored_outcome(self.turns[at], self.replace)
        return at < len(self._disguised) and agrees(*self._disguised[at], stored)

    def is_repeated(self, at: int) -> bool:
        """Whether the project still does what it did, at least with the real values."""
        stored = stored_outcome(self.turns[at], _unchanged)
        return self.is_exact(at) or (at < len(self._real) and agrees(*self._real[at], stored))

    def lost(self, first_gap: int | None) -> dict[int, str]:
        """The turns to leave out next, with the reason."""
        for at, turn in enumerate(self.turns):
            if not self.is_repeated(at):
                if first_gap is None or turn.number < first_gap:
                    return {}
                why = "it does not play as it was stored without what is missing before it"
                return {each.number: why for each in self.turns[at:]}
            course = stored_outcome(turn, _unchanged).course
            if at >= len(self._disguised) or any(e.course != course for e in self._disguised[at]):
                return {turn.number: "it takes another course with stand-ins for what is hidden"}
        return {}

    def scenario(self) -> dict[str, Any]:
        """The scenario to write.

        From the first turn that the project does not repeat, it expects what was stored.
        """
        scenario, repeated = draft(self.turns, self.folder.program, self.replace), True
        for at, (turn, step) in enumerate(zip(self.turns, scenario["turns"], strict=True)):
            repeated = repeated and self.is_repeated(at)
            stored = stored_outcome(turn, self.replace)
            one, other = self._disguised[at] if repeated else (stored, stored)
            branches = sum(each.kind == "branch" for each in turn.steps)
            step["expect"] = expectation(one, other, overlaps=branches > 1)
        return scenario

    def _plays(self, replace: Replace) -> list[tuple[TurnOutcome, TurnOutcome]]:
        return list(zip(self._play(replace, 0), self._play(replace, _LATER), strict=False))

    def _play(self, replace: Replace, late: float) -> list[TurnOutcome]:
        scenario = draft(self.turns, self.folder.program, replace, late=late)
        scenario["turns"][0]["expect"] = {"status": "any"}  # a scenario must expect something
        if isinstance(case := read_back(to_yaml(scenario), self.folder), UnreadableScenario):
            return []
        played = observe(self.folder.path, case)
        return [played_outcome(each, set(self.folder.connections)) for each in played]


def _unchanged(data: Any) -> Any:
    return data


def read_back(text: str, folder: Folder) -> ScenarioCase | UnreadableScenario:
    path = Path("scenario")
    try:
        (document,) = parse_documents(text.encode(), path, folder.settings.limits)
    except ScenarioError as error:
        return UnreadableScenario(None, path, [str(error)])
    return next(cases_in(document))
