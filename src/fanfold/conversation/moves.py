"""What a message does to a conversation that has something open."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, assert_never

PERSON_BUTTONS = {"person_yes": True, "person_no": False}
"""The ids of the buttons that accept and decline the offer of a person."""
Asker: TypeAlias = int | Literal["agent", "held", "menu", "offer", "person"]
"""Whose question a move is for: a task of the plan by its index, the agent's own, that of the
requests held for a field, a menu, an offer from the queue, or the offer of a person.
"""


@dataclass(frozen=True, slots=True)
class Answer:
    """An answer to a question.

    `values` are candidates by field, or None if the words are for the asker to read.

    A `decision` is a yes or no, and a `pick` the id of a button or an option. An `attempt` holds
    nothing that was recognised.
    """

    asker: Asker
    words: str
    values: dict[str, Any] | None = None
    choices: dict[str, list[Any]] = field(default_factory=dict)
    decision: bool | None = None
    pick: str | None = None
    attempt: bool = False
    kind: Literal["answer"] = "answer"


@dataclass(frozen=True, slots=True)
class Correction:
    asker: Asker
    words: str
    values: dict[str, Any]
    kind: Literal["correction"] = "correction"


@dataclass(frozen=True, slots=True)
class Cancel:
    """A cancellation. With no `asker`, everything that is open or queued is called off.

    A task takes the later runs of its branch along, unless it is called off `alone`.
    """

    asker: Asker | None
    words: str
    alone: bool = False
    kind: Literal["cancel"] = "cancel"


@dataclass(frozen=True, slots=True)
class Withdraw:
    """One of the asker's several requests is called off. The queue's are those of the offer."""

    asker: Asker
    place: int
    words: str
    kind: Literal["withdraw"] = "withdraw"


@dataclass(frozen=True, slots=True)
class Repeat:
    """The asker's request once more, with other `values`: "and 3311 too".

    A value of None is to be asked for. If the asker has several requests, `place` may say which.
    """

    asker: Asker
    words: str
    values: dict[str, Any]
    place: int | None = None
    kind: Literal["repeat"] = "repeat"


@dataclass(frozen=True, slots=True)
class NewRequest:
    """Words that ask for something else, and are routed as any new message is."""

    words: str
    kind: Literal["request"] = "request"


@dataclass(frozen=True, slots=True)
class PersonRequest:
    words: str
    kind: Literal["person"] = "person"


@dataclass(frozen=True, slots=True)
class Unknown:
    """Words that ask for something that nobody serves."""

    words: str
    kind: Literal["unknown"] = "unknown"


Move: TypeAlias = (
    Answer | Correction | Cancel | Withdraw | Repeat | NewRequest | PersonRequest | Unknown
)
"""Words that belong to none are background."""


@dataclass(frozen=True, slots=True)
class Given:
    """What a reading gives one agent: its `words`, and what they were found to hold.

    `values` stand in for its own local reading, unless they are None. Its model is not asked about
    those that are `settled`. `corrections` replace values that it has.
    """

    words: str
    values: dict[str, Any] | None = None
    choices: dict[str, list[Any]] = field(default_factory=dict)
    settled: tuple[str, ...] = ()
    corrections: dict[str, Any] = field(default_factory=dict)
    decision: bool | None = None
    pick: str | None = None


@dataclass
class SortedMoves:
    """A message's moves by what they ask of the agent. `withdrawn` has the places of requests."""

    given: dict[Asker, Given] = field(default_factory=dict)
    cancelled: dict[Asker | None, Cancel] = field(default_factory=dict)
    withdrawn: dict[Asker, list[int]] = field(default_factory=dict)
    repeats: list[Repeat] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    request: str | None = None
    person: str | None = None
    attempted: bool = False


def sort_moves(moves: Sequence[Move]) -> SortedMoves:
    found = SortedMoves(attempted=all(isinstance(move, Answer) and move.attempt for move in moves))
    for move in moves:
        match move:
            case Answer(asker="person"):
                accepted = PERSON_BUTTONS.get(move.pick or "", move.decision)
                found.person = move.words if accepted else found.person
                found.given["person"] = Given(move.words, decision=accepted)
            case Answer():
                corrections = (
                    found.given[move.asker].corrections if move.asker in found.given else {}
                )
                decision = None if corrections else move.decision
                found.given[move.asker] = Given(
                    move.words, move.values, move.choices, (), corrections, decision, move.pick
                )
            case Correction():
                given = found.given.get(move.asker) or Given(move.words, {})
                found.given[move.asker] = replace(
                    given, corrections=given.corrections | move.values, decision=None
                )
            case Cancel():
                found.cancelled[move.asker] = move
            case Withdraw():
                found.withdrawn.setdefault(move.asker, []).append(move.place)
            case Repeat():
                found.repeats.append(move)
            case NewRequest():
                found.request = move.words
            case PersonRequest():
                found.person = move.words
            case Unknown():
                found.unknown.append(move.words)
            case _:
                assert_never(move)
    return found
