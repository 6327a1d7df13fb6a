"""Reading a message for fields, and acting on a constraint that the values break."""

from collections.abc import Sequence
from dataclasses import replace

from fanfold.abl.program import Escalate, Field, Goto
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.faults import Fault, recover
from fanfold.conversation.agents.moves import Move, current_step, escalating, fields_named
from fanfold.conversation.agents.speech import is_question, wait
from fanfold.conversation.gather import ask_for, missing
from fanfold.conversation.gather.results import Extraction
from fanfold.conversation.outcomes import Refused, Waiting
from fanfold.conversation.rules.sensitive import masked
from fanfold.conversation.rules.verdicts import Breach


def enforce(act: Activation, breach: Breach | None) -> Move:
    """Do what a failed constraint's ON_FAIL says. None says to go on."""
    if breach is None:
        return None
    progress, step, text = act.thread.progress, current_step(act), masked(act, breach.text)
    target = breach.target
    if target is None and breach.retry and step and not breach.collect:
        target = Goto(step=step.name)
    if isinstance(target, Goto) and act.agent.flow is None:
        target = None
    progress.collecting = list(breach.collect)
    if target is None and (waiting := collect(act, said=text)):
        return waiting
    act.say(text)
    if isinstance(target, Escalate):
        return escalating(act, target, breach.reason, transfer=False)
    if target is not None or breach.proceed:
        progress.excused = isinstance(target, Goto)
        return target
    progress.amending = True
    if waiting := ask_again(act, step.gather if step else act.agent.gather, after=text):
        return waiting
    return wait(act) if is_question(text) else Refused(breach.reason)


def ask_again(act: Activation, fields: Sequence[Field], *, after: str) -> Waiting | None:
    """Ask for what is missing, unless the line said `after` which it comes has asked already."""
    if not (wanted := missing(act, fields)):
        return None
    if is_question(after):
        act.thread.progress.gather.asked = [wanted[0].name]
        return wait(act, "field")
    return Waiting() if ask_for(act, fields) else None


def collected(act: Activation) -> list[Field]:
    """The fields that must be asked for before anything else goes on."""
    return as_required(fields_named(act, act.thread.progress.collecting))


def as_required(fields: Sequence[Field]) -> list[Field]:
    return [replace(field, required=True, default=None) for field in fields]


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
