"""Reading a message for fields, and acting on a constraint that the values break."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from fanfold.abl.program import Escalate, Field, Goto
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.faults import Fault, recover
from fanfold.conversation.agents.moves import Move, current_step, escalating, fields_named
from fanfold.conversation.agents.speech import is_question, wait
from fanfold.conversation.gather import ask_for, expect, missing
from fanfold.conversation.gather.results import Extraction
from fanfold.conversation.outcomes import Refused, Waiting
from fanfold.conversation.rules.verdicts import Breach


def enforce(act: Activation, breach: Breach | None) -> Move:
    """Do what a failed constraint's ON_FAIL says. None says to go on."""
    if breach is None:
        return None
    progress, step, text = act.thread.progress, current_step(act), breach.text
    target = breach.target
    if target is None and breach.retry and step and not breach.collect:
        target = Goto(step=step.name)
    if isinstance(target, Goto) and act.agent.flow is None:
        target = None
    progress.collecting = list(breach.collect)
    act.say(text)
    if target is None and (waiting := collect(act, said=text)):
        return waiting
    if isinstance(target, Escalate):
        return escalating(act, target, breach.reason, transfer=False)
    if target is not None or breach.proceed:
        progress.excused = isinstance(target, Goto)
        return target
    progress.amending = True
    wanted = missing(act, step.gather if step else act.agent.gather)[:1]
    expect(act, wanted)
    if is_question(text):
        return wait(act, "field" if wanted else "input")
    return Refused(breach.reason)


def collected(act: Activation) -> list[Field]:
    """The fields that must be asked for before anything else goes on."""
    return as_required(fields_named(act, act.thread.progress.collecting))


def as_required(fields: Sequence[Field]) -> list[Field]:
    return [_required(field) for field in fields]


@lru_cache(maxsize=1024)
def _required(field: Field) -> Field:
    """Fields compare by identity, so the same one must always give the same copy."""
    if field.required and field.default is None:
        return field
    return replace(field, required=True, default=None)


def collect(
    act: Activation, extraction: Extraction | None = None, *, said: str = ""
) -> Waiting | None:
    """Ask for the fields being collected. None once there are no more."""
    fields = collected(act)
    if missing(act, fields) and ask_for(act, fields, extraction, said=said):
        return Waiting()
    act.thread.progress.collecting = []
    return None


async def give_up(act: Activation, extraction: Extraction) -> Move:
    """Raise the error for fields that have just reached their `max_retries`."""
    reason = f"no valid value for {', '.join(extraction.exhausted)} within max_retries"
    return await recover(act, Fault("validation_error", "max_retries_exceeded", reason))
