"""Finding the digression or sub-intent that a message asks for."""

import re
from typing import Literal, TypeAlias

from fanfold.abl.program import Digression, Step
from fanfold.conversation import events
from fanfold.conversation.agent.scripts import digressions
from fanfold.conversation.context import AgentContext
from fanfold.conversation.llm import ask_model, cut
from fanfold.conversation.visibility import copies
from fanfold.conversation.visible_message import visible_message
from fanfold.engine.outcomes import StepFailed
from fanfold.models.json_replies import json_object
from fanfold.models.protocol import Message, OutputSchema, Prompt

Found: TypeAlias = tuple[str, Digression]
"""A digression, after the name of its script."""

_NONE, _ELSEWHERE = "__none__", "__elsewhere__"


def by_keyword(ctx: AgentContext, step: Step, text: str) -> Found | None:
    """Find a digression by keyword.

    Keywords match as whole phrases, in any case. With none, the name is the keyword.
    """
    words = _words(text)
    for found in _allowed(ctx, step, text):
        phrases = found[1].keywords or (found[1].intent.replace("_", " "),)
        if any(phrase.strip() and phrase in words for phrase in map(_words, phrases)):
            return found
    return None


def matches_a_branch(ctx: AgentContext, text: str) -> bool:
    """Whether the step waits for input, and one of its ON_INPUT conditions is true of the text."""
    step, place = ctx.step, ctx.thread.progress.place
    if step is None or place is None or place.phase != "input":
        return False
    env = ctx.env(input=text, turn_input=text)
    return any(
        b.condition and not b.condition.always and b.condition.holds(env) for b in step.on_input
    )


async def by_model(
    ctx: AgentContext, step: Step, text: str, *, may_leave: bool
) -> Found | Literal["elsewhere"] | None:
    """Ask the model. If the agent `may_leave`, the message can also be for someone else."""
    allowed = {found[1].intent: found for found in reversed(_allowed(ctx, step, text))}
    if ctx.model is None or not (allowed or may_leave):
        return None
    choices = {name: ", ".join(found[1].keywords) for name, found in reversed(allowed.items())}
    if may_leave:
        choices[_ELSEWHERE] = "a request outside the agent's goal"
    choices[_NONE] = "an answer to the agent, or anything else"
    try:
        reply = await ask_model(ctx, _prompt(ctx, text, choices), name="digression")
        choice = str((json_object(reply.text) or {})["intent"])
    except (StepFailed, ValueError, LookupError, TypeError) as error:
        ctx.trace(events.digression_unclassified, error=str(error))
        return None
    return "elsewhere" if may_leave and choice == _ELSEWHERE else allowed.get(choice)


def trace_sub_intent(ctx: AgentContext, found: Found, mode: str) -> None:
    """A model only names its choice, so there is no confidence to tell of."""
    script, matched = found
    if script.startswith("sub."):
        ctx.trace(
            events.sub_intent,
            matched=True,
            intent=matched.intent,
            detectionMode=mode,
            classifierConfidence=None,
        )


def _prompt(ctx: AgentContext, text: str, choices: dict[str, str]) -> Prompt:
    asked = cut(copies(ctx)(" ".join(question.text for question in ctx.asked)), 1000)
    listed = "\n".join(f"- {name}: {about}".rstrip(": ") for name, about in choices.items())
    system = (
        f"You are {ctx.agent.name}. Your goal: {ctx.agent.goal.render(ctx.env())}\n"
        f"You last asked: {asked or '(nothing)'}\n"
        f"Say which of these the customer's message is, as JSON:\n{listed}"
    )
    schema = {
        "type": "object",
        "properties": {"intent": {"type": "string", "enum": list(choices)}},
        "required": ["intent"],
        "additionalProperties": False,
    }
    message = Message("user", visible_message(ctx, text))
    return Prompt(system, [message], output=OutputSchema("digression", schema))


def _allowed(ctx: AgentContext, step: Step, text: str) -> list[Found]:
    env = ctx.env(input=text)
    return [
        (name, each)
        for name, each in digressions(ctx.agent, step)
        if each.condition is None or each.condition.holds(env)
    ]


def _words(text: str) -> str:
    return " " + " ".join(re.findall(r"\w+", text.casefold())) + " "
