"""Acting on a failed constraint, and collecting fields out of their turn."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from fanfold.abl.program import Escalate, Field, Goto
from fanfold.conversation.agent.speech import is_question, wait
from fanfold.conversation.agent.variables import fields_named
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.escalation import escalating
from fanfold.conversation.gather.asking import ask_for
from fanfold.conversation.gather.fields import missing
from fanfold.conversation.gather.storing import Extraction
from fanfold.conversation.rules.verdicts import Breach
from fanfold.conversation.state.outcomes import Refused, Waiting


def enforce(ctx: AgentContext, breach: Breach | None) -> Transition:
    """Do what a failed constraint's ON_FAIL says. None says to go on."""
    if breach is None:
        return None
    progress, step, text = ctx.thread.progress, ctx.step, breach.text
    target = breach.target
    if target is None and breach.retry and step and not breach.collect:
        target = Goto(step=step.name)
    if isinstance(target, Goto) and ctx.agent.flow is None:
        target = None
    progress.collecting = list(breach.collect)
    ctx.say(text)
    if target is None and (waiting := collect(ctx, said=text)):
        return waiting
    if isinstance(target, Escalate):
        return escalating(ctx, target, breach.reason, transfer=False)
    if target is not None or breach.proceed:
        progress.excused = isinstance(target, Goto)
        return target
    progress.amending = True
    # A bare answer is for the field that was cleared, or else for the one that is at fault.
    read = [name for name in breach.paths if name in ctx.agent.fields]
    wanted = [field.name for field in missing(ctx, fields_named(ctx, read))] or read
    progress.gather.asked = wanted if len(wanted) == 1 else []
    if is_question(text):
        return wait(ctx, "field" if wanted else "input")
    return Refused(breach.reason)


def collected(ctx: AgentContext) -> list[Field]:
    """The fields that must be asked for before anything else goes on."""
    return as_required(fields_named(ctx, ctx.thread.progress.collecting))


def as_required(fields: Sequence[Field]) -> list[Field]:
    return [_required(field) for field in fields]


@lru_cache(maxsize=1024)
def _required(field: Field) -> Field:
    """Fields compare by identity, so the same one must always give the same copy."""
    if field.required and field.default is None:
        return field
    return replace(field, required=True, default=None)


def collect(
    ctx: AgentContext, extraction: Extraction | None = None, *, said: str = ""
) -> Waiting | None:
    """Ask for the fields being collected. None once there are no more."""
    fields = collected(ctx)
    if missing(ctx, fields) and ask_for(ctx, fields, extraction, said=said):
        return Waiting()
    ctx.thread.progress.collecting = []
    return None
