"""Escalation triggers: expressions that fire by themselves, and prose that a model judges."""

from collections.abc import Mapping
from typing import Any

from fanfold.abl.expressions.values import to_number, to_text
from fanfold.abl.program import Trigger
from fanfold.conversation import events
from fanfold.conversation.agent.variables import assign
from fanfold.conversation.context import AgentContext
from fanfold.conversation.routing.returns import write
from fanfold.conversation.state.outcomes import Escalating
from fanfold.models.protocol import ToolSpec

ESCALATE_TOOL = "__escalate__"
_NOT_MATCHED = "ESCALATION_TRIGGER_NOT_MATCHED"
_PRIORITIES = ("low", "medium", "high", "critical")


def check_triggers(ctx: AgentContext, **names: Any) -> Escalating | None:
    """Fire the first expression trigger that is true and not resting.

    With `names`, which one request has, only the triggers that read them are tested.
    """
    resting = ctx.thread.progress.resting_triggers
    for index, trigger in enumerate(_triggers(ctx)):
        if names and not any(path.partition(".")[0] in names for path in trigger.when.paths):
            continue
        outcome = "prompt_only"
        if trigger.when.kind == "expression":
            truth = trigger.when.outcome(ctx.env(**names))
            outcome = {True: "match", False: "skip", None: "error"}[truth]
            if index in resting and truth:
                outcome = "suppressed_after_failed_transfer"
            elif index in resting:
                resting.remove(index)
        ctx.trace(events.escalation_trigger_check, condition=trigger.when.source, outcome=outcome)
        if outcome == "match":
            write(ctx.thread.variables, {n: value for n, value in names.items() if n != "intent"})
            return _fire(ctx, index, f"Trigger matched: {trigger.when.source}")
    return None


def escalate_tool(ctx: AgentContext) -> ToolSpec | None:
    if not (judged := _judged(ctx)):
        return None
    cases = "\n".join(
        f"{index + 1}. {_case(ctx, trigger)} (reason: {_reason(ctx, trigger)}; "
        f"priority: {trigger.priority})"
        for index, trigger in judged.items()
    )
    properties = {
        "case": {"type": "integer", "description": "The number of the case that applies."},
        "reason": {"type": "string"},
        "priority": {"type": "string", "enum": list(_PRIORITIES)},
    }
    return ToolSpec(
        ESCALATE_TOOL,
        f"Pass the conversation to a person. Only in these cases:\n{cases}",
        {"type": "object", "properties": properties, "required": ["case", "reason"]},
    )


def escalate(ctx: AgentContext, arguments: Mapping[str, Any]) -> Escalating | str:
    """A model's call of the escalate tool, or why it is refused."""
    judged, reason = _judged(ctx), to_text(arguments.get("reason")).strip()
    case = to_number(arguments.get("case"))
    named = [i for i, each in judged.items() if case == i + 1 or _reason(ctx, each) == reason]
    named = named or (list(judged) if len(judged) == 1 else [])
    if named and judged[named[0]].when.kind == "expression":
        return _fire(ctx, named[0], reason)
    expressions = [
        t.when for t in _triggers(ctx) if t.when.kind == "expression" and not t.when.categories
    ]
    if expressions and not any(when.holds(ctx.env()) for when in expressions):
        ctx.emit(events.escalation_rejected, agent=ctx.thread.agent, reasonCode=_NOT_MATCHED)
        return f"{_NOT_MATCHED}: no escalation rule holds, so nobody was called."
    if named:
        return _fire(ctx, named[0], reason)
    priority = to_text(arguments.get("priority"))
    return Escalating(reason, priority if priority in _PRIORITIES else "medium", transfer=True)


def _fire(ctx: AgentContext, index: int, why: str) -> Escalating:
    trigger = _triggers(ctx)[index]
    assign(ctx, trigger.sets)
    reason = _reason(ctx, trigger) if trigger.reason or not why else why
    return Escalating(reason, trigger.priority, True, trigger.tags, index)


def _triggers(ctx: AgentContext) -> tuple[Trigger, ...]:
    return ctx.agent.escalation.triggers if ctx.agent.escalation else ()


def _judged(ctx: AgentContext) -> dict[int, Trigger]:
    """The triggers that a model may fire: those in prose, and those on an intent."""
    resting, judged = ctx.thread.progress.resting_triggers, {}
    for index, trigger in enumerate(_triggers(ctx)):
        if trigger.when.kind != "expression":
            applies = trigger.when.holds(ctx.env())
        else:
            intents = ({"category": name, "confidence": 1} for name in trigger.when.categories)
            applies = index not in resting and any(
                trigger.when.holds(ctx.env(intent=each)) for each in intents
            )
        if applies:
            judged[index] = trigger
    return judged


def _case(ctx: AgentContext, trigger: Trigger) -> str:
    about = {intent.name: intent.description for intent in ctx.agent.intents}
    intents = (about.get(name) or name.replace("_", " ") for name in trigger.when.categories)
    return trigger.when.prose or f"The customer's request is: {'; or '.join(intents)}"


def _reason(ctx: AgentContext, trigger: Trigger) -> str:
    return trigger.reason.render(ctx.env()) if trigger.reason else trigger.when.prose or ""
