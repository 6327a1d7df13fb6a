"""What a model is told of the side effects of an earlier attempt at its work."""

from collections.abc import Sequence
from typing import NamedTuple

from fanfold.engine.codec import Codec, describe
from fanfold.engine.journal import SideEffect
from fanfold.engine.scope import Scope
from fanfold.engine.secret_refs import from_stored
from fanfold.engine.step import Step

_MOST_CALLS = 20
_SHOWN_CHARS = 2000
_HEAD = (
    "An earlier attempt made these calls and did not finish, so nobody has heard how they went. "
    "Do not make them again, and say plainly what is known of each:"
)


class Reminder(NamedTuple):
    """A paragraph for a prompt, and the keys of the calls that it says went through."""

    text: str = ""
    done: Sequence[str] = ()


_REMIND: Step[Reminder] = Step("reminder", Codec(list, Reminder._make))


async def reminder(scope: Scope, calls: Sequence[SideEffect]) -> Reminder:
    """Write the reminder of these calls.

    It is a step, so that a replay has the same prompt. With no calls, it is empty.
    """
    if not calls and scope.path not in scope.run.claim.records:
        return Reminder()

    async def write(scope: Scope) -> Reminder:
        latest = calls[-_MOST_CALLS:]
        text = "\n".join([_HEAD, *(_line(scope, call) for call in latest)])
        return Reminder(text, [call.key for call in latest if call.status == "unreported"])

    return await _REMIND.run(scope, write, None)


def _line(scope: Scope, call: SideEffect) -> str:
    def shown(stored: str) -> str:
        text = describe(scope.sensitive.redact(from_stored(stored)))
        return text if len(text) <= _SHOWN_CHARS else f"{text[:_SHOWN_CHARS]}…"

    if call.status == "in_doubt":
        outcome = "it may or may not have gone through, and must not be tried again"
    else:
        outcome = "it went through" + (f", and gave {shown(call.result)}" if call.result else "")
    return f"- {call.tool} with {shown(call.arguments)}: {outcome}"
