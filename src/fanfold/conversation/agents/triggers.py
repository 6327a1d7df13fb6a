"""Escalation triggers: expressions that fire by themselves, and prose that a model judges."""

from collections.abc import Mapping
from typing import Any

from fanfold.abl.expressions.values import to_number, to_text
from fanfold.abl.program import Trigger
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.moves import assign
from fanfold.conversation.outcomes import Escalating
from fanfold.models.protocol import ToolSpec

ESCALATE_TOOL = "__escalate__"
_NOT_MATCHED = "ESCALATION_TRIGGER_NOT_MATCHED"
_PRIORITIES = ("low", "medium", "high", "critical")


def check_triggers(act: Activation) -> Escalating | None:
    """Fire the first expression trigger that is true and not resting."""
    resting = act.thread.progress.resting_triggers
    for index, trigger in enumerate(_triggers(act)):
        outcome = "prompt_only"
        if trigger.when.kind == "expression":
            truth = trigger.when.outcome(act.env())
            outcome = {True: "match", False: "skip", None: "error"}[truth]
            if index in resting and truth:
                outcome = "suppressed_after_failed_transfer"
            elif index in resting:
                resting.remove(index)
        act.trace("escalation_trigger_check", condition=trigger.when.source, outcome=outcome)
        if outcome == "match":
            return _fire(act, index, f"Trigger matched: {trigger.when.source}")
    return None


def escalate_tool(act: Activation) -> ToolSpec | None:
    if not (judged := _judged(act)):
        return None
    cases = "\n".join(
        f"{index + 1}. {trigger.when.prose} (reason: {_reason(act, trigger)}; "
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


def escalate(act: Activation, arguments: Mapping[str, Any]) -> Escalating | str:
    """A model's call of the escalate tool, or why it is refused."""
    expressions = [each.when for each in _triggers(act) if each.when.kind == "expression"]
    if expressions and not any(when.holds(act.env()) for when in expressions):
        act.trace("escalation_rejected", reasonCode=_NOT_MATCHED)
        return f"{_NOT_MATCHED}: no escalation rule holds, so help the customer yourself."
    judged, reason = _judged(act), to_text(arguments.get("reason")).strip()
    case = to_number(arguments.get("case"))
    named = [i for i, each in judged.items() if case == i + 1 or _reason(act, each) == reason]
    if named or len(judged) == 1:
        return _fire(act, (named or list(judged))[0], reason)
    priority = to_text(arguments.get("priority"))
    return Escalating(reason, priority if priority in _PRIORITIES else "medium", transfer=True)


def _fire(act: Activation, index: int, why: str) -> Escalating:
    trigger = _triggers(act)[index]
    assign(act, trigger.sets)
    reason = _reason(act, trigger) if trigger.reason or not why else why
    return Escalating(reason, trigger.priority, True, trigger.tags, index)


def _triggers(act: Activation) -> tuple[Trigger, ...]:
    return act.agent.escalation.triggers if act.agent.escalation else ()


def _judged(act: Activation) -> dict[int, Trigger]:
    return {
        index: trigger
        for index, trigger in enumerate(_triggers(act))
        if trigger.when.kind != "expression" and trigger.when.holds(act.env())
    }


def _reason(act: Activation, trigger: Trigger) -> str:
    return trigger.reason.render(act.env()) if trigger.reason else trigger.when.prose or ""
