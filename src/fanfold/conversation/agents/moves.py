"""What a piece of an agent's work leads to, and the small facts that every piece needs."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from fanfold.abl import compile_template
from fanfold.abl.expressions.values import set_path
from fanfold.abl.program import Agent, Escalate, Field, Set, Step, Target
from fanfold.conversation.activation import Activation
from fanfold.conversation.outcomes import Escalating, Outcome
from fanfold.conversation.rules.sensitive import hide_values

Move: TypeAlias = Outcome | Target | None
"""An outcome ends the agent's part, a target is still to be followed, and None says to go on."""


def current_step(act: Activation) -> Step | None:
    flow, place = act.agent.flow, act.thread.progress.place
    return flow.steps.get(place.step) if flow and place else None


def fields_named(act: Activation, names: Sequence[str]) -> list[Field]:
    """As the current step or else the agent declares them. Any other name is a plain string."""
    step = current_step(act)
    known = {**act.agent.fields, **{field.name: field for field in (step.gather if step else ())}}
    return [known.get(name) or _plain_field(act.agent, name) for name in names]


def assign(act: Activation, sets: Iterable[Set], **names: Any) -> None:
    for each in sets:
        set_path(act.thread.variables, each.path, each.value.evaluate(act.env(**names)))
        hide_values(act)


def escalating(act: Activation, target: Escalate, why: str, *, transfer: bool) -> Escalating:
    reason = target.reason.render(act.env()).strip() if target.reason else ""
    return Escalating(reason or why, target.priority, transfer)


@lru_cache(maxsize=1024)
def _plain_field(agent: Agent, name: str) -> Field:
    words = name.replace("_", " ")
    prompt = compile_template(f"What is the {words}?")
    return Field(name=name, at=agent.at, prompt=prompt, description=words)
