"""Acting on a failed constraint, and collecting fields out of their turn."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from fanfold.abl.program import Escalate, Field, Goto
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.moves import Move, current_step, escalating, fields_named
from fanfold.conversation.agents.speech import is_question, wait
from fanfold.conversation.gather.asking import ask_for
from fanfold.conversation.gather.fields import missing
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
    # A bare answer is for the field that was cleared, or else for the one that is at fault.
    read = [name for name in breach.paths if name in act.agent.fields]
    wanted = [field.name for field in missing(act, fields_named(act, read))] or read
    progress.gather.asked = wanted if len(wanted) == 1 else []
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
