"""The recorder: it drafts a scenario, plays it, and keeps what it reproduces."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from fanfold.engine.encryption import KEY_VARIABLE
from fanfold.engine.errors import FanfoldError
from fanfold.engine.journal import UNDER_WAY
from fanfold.engine.redaction import LOST
from fanfold.project.folder import Folder, load_folder
from fanfold.project.private_data import find_private, public_words
from fanfold.project.stored_conversation import LoadedConversation, LoadedTurn
from fanfold.testing.scenarios.play import play
from fanfold.testing.scenarios.recording.fake_values import ValueFaker
from fanfold.testing.scenarios.recording.mocks import retried
from fanfold.testing.scenarios.recording.pseudonyms import Pseudonyms
from fanfold.testing.scenarios.recording.trial import DraftReplay, read_back
from fanfold.testing.scenarios.recording.writing import to_yaml

_HEADER = (
    "Recorded from a stored conversation. Sensitive values and recognised personal data have "
    "stand-ins. A name or address in free text is not recognised, so read this before sharing it."
)
_FAILS = (
    "This scenario expects what was stored, and does not pass: the project or its settings have "
    "changed since, the conversation depended on something that is not stored, or an operator's "
    "label placed a request. A scenario goes by no label until `fanfold learn --write` has made "
    "it a line."
)


@dataclass(frozen=True)
class Recording:
    """A recorded scenario.

    `notes` say what is not as it was stored, and `failures` why `scenario` does not pass.
    """

    scenario: str
    notes: list[str]
    failures: list[str]


def record(project: Path, conversation: LoadedConversation) -> Recording:
    """Raises `FanfoldError` if the project is broken, or if no turn can be recorded."""
    folder = load_folder(project)
    left_out = dict.fromkeys(conversation.pruned, "its run was pruned")
    left_out |= {t.number: why for t in conversation.turns if (why := _unplayable(t))}
    while turns := [turn for turn in conversation.turns if turn.number not in left_out]:
        trial = DraftReplay(folder, turns, _stand_ins(folder, conversation))
        if not (lost := trial.lost(min([*left_out, *conversation.settled], default=None))):
            return _written(trial, [*_told(left_out), *_remarks(trial, conversation)])
        left_out |= lost
    why = " ".join(_told(left_out)) or "It has no turns."
    raise FanfoldError(f"conversation {conversation.id} cannot be recorded. {why}")


def _unplayable(turn: LoadedTurn) -> str | None:
    if turn.run.status in UNDER_WAY:
        return f"it has not ended (it is {turn.run.status})"
    if turn.run.status == "cancelled" or turn.given.type == "cancel":
        return "it was cancelled"
    if any(step.kind == "remote" for step in turn.steps):
        return "it called a remote agent, which a scenario cannot mock"
    return None if "reply" in turn.result else "it ended without a reply"


def _stand_ins(folder: Folder, conversation: LoadedConversation) -> Pseudonyms:
    public = public_words(folder)
    today = datetime.fromtimestamp(conversation.turns[0].run.started, UTC).date()
    private = find_private(conversation, folder.program, public)
    return Pseudonyms(private, ValueFaker(folder.program, today), public)


def _told(left_out: dict[int, str]) -> Iterator[str]:
    for why in dict.fromkeys(why for _, why in sorted(left_out.items())):
        numbers = [str(number) for number in sorted(left_out) if left_out[number] == why]
        which = (
            f"Turn {numbers[0]} is"
            if len(numbers) == 1
            else f"Each of turns {', '.join(numbers)} is"
        )
        yield f"{which} left out: {why}."


def _remarks(trial: DraftReplay, conversation: LoadedConversation) -> Iterator[str]:
    if any(LOST in turn.credentials for turn in conversation.turns):
        yield (
            "A stored credential cannot be decrypted, so a copy of it may be left here. "
            f"Record again with the {KEY_VARIABLE} that it was stored under."
        )
    for number in dict.fromkeys(conversation.settled):
        yield f"Turn {number} left a call in doubt that was settled later. Here it stays in doubt."
    for at, turn in enumerate(trial.turns):
        for tool in retried(turn):
            yield f"Turn {turn.number} tried {tool} more than once. Only its last attempt is here."
        if trial.is_repeated(at) and not trial.is_exact(at):
            yield (
                f"Turn {turn.number} has other words or values with the stand-ins than it had, "
                "and those are expected. Check that it still shows what you mean to test."
            )


def _written(trial: DraftReplay, notes: list[str]) -> Recording:
    scenario, folder = trial.scenario(), trial.folder
    text = to_yaml(scenario, [_HEADER, *notes])
    if play(folder.path, read_back(text, folder)).failures:
        notes = [*notes, _FAILS]
        text = to_yaml(scenario, [_HEADER, *notes])
        return Recording(text, notes, play(folder.path, read_back(text, folder)).failures)
    return Recording(text, notes, [])
