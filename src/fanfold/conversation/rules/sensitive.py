"""Keeping sensitive values out of events and replies."""

import re
from collections.abc import Iterator

from fanfold.abl.expressions.formats import mask
from fanfold.abl.expressions.inspection import PII
from fanfold.abl.expressions.regex import Regex
from fanfold.abl.expressions.values import Json, get_path
from fanfold.abl.program import Agent, Field, Program
from fanfold.conversation.context import AgentContext
from fanfold.conversation.language import language_of
from fanfold.conversation.language.text import yes_or_no
from fanfold.conversation.rules.codes import find_codes
from fanfold.conversation.state.thread import Thread
from fanfold.engine.redaction import HIDDEN, Redactor, scrub, spellings
from fanfold.engine.scope import Scope
from fanfold.intents.wording import is_filler

# Every hidden value is searched for in every event, so one message may add only so many.
_MOST_CODES = 20
_LONGEST_SPELLING = 100
_SHAPES = ("credit_card", "ssn")


def hide_answer(scope: Scope, program: Program, root: Thread, message: str) -> None:
    """Hide what is known to be sensitive in a message, before any event can carry it."""
    for thread in root.walk():
        held = thread.agenda.held
        asked = [*thread.progress.gather.asked, *([held.field] if held else [])]
        agent = program.agents.get(thread.agent)
        if agent is not None and agent.sensitive.intersection(asked):
            hide_reply(scope, message)
    for agent in program.agents.values():
        for name in agent.sensitive:
            scope.sensitive.guess(spellings(list(_volunteered(agent, name, message))))
    if any(agent.sensitive for agent in program.agents.values()):
        scope.sensitive.keep(spellings([Regex(PII[kind]).extract(message) for kind in _SHAPES]))


def learns_late(program: Program, first: str) -> bool:
    """Whether a turn can tell of a text before it knows that the text is to be hidden.

    Only the input checks of the agent that reads the message `first` come before every event.
    """
    return any(agent.sensitive for agent in program.agents.values()) or any(
        rail.check is None or rail.kind != "input" or name != first
        for name, agent in program.agents.items()
        for rail in agent.guardrails
        if rail.action != "warn"
    )


def hide_reply(scope: Scope, text: str) -> None:
    """Hide the answer to a sensitive question, unless it is a word such as "no" or "thanks"."""
    if not is_filler(text) and yes_or_no(text, language_of("en")) is None:
        scope.sensitive.guess(spellings(text))
        hide_codes(scope, text)


def hide_codes(scope: Scope, text: str) -> None:
    scope.sensitive.guess([code for code in find_codes(text) if len(code) > 2][:_MOST_CODES])


def hide_as_written(scope: Scope, value: Json, text: str) -> None:
    """Hide a value that may yet be rejected, and the text's own spelling of it."""
    scope.sensitive.guess(spellings(value))
    for spelling in spellings(value):
        letters = [re.escape(letter) for letter in spelling if letter.isalnum()]
        if 2 < len(letters) <= _LONGEST_SPELLING:
            written = re.search(r"[\W_]{0,2}".join(letters), text, re.IGNORECASE)
            scope.sensitive.guess(spellings(written and written[0]))


def hide_values(ctx: AgentContext) -> None:
    """Hide what the agent's sensitive variables hold now, and show what its other fields do."""
    agent, sensitive = ctx.agent, ctx.scope.sensitive
    if agent.sensitive or sensitive.guesses:
        variables = ctx.env().variables
        sensitive.keep(spellings([get_path(variables, name) for name in agent.sensitive]))
        plain = agent.fields.keys() - agent.sensitive
        sensitive.release(spellings([get_path(variables, name) for name in plain]))


def holds_sensitive(ctx: AgentContext) -> bool:
    return bool(ctx.agent.sensitive or ctx.scope.sensitive.any_known)


def masked(ctx: AgentContext, text: str) -> str:
    """Return text for the customer, with each sensitive value shown as its field says."""
    text = scrub(text)
    if not holds_sensitive(ctx):
        return text
    hide_values(ctx)
    variables = ctx.env().variables
    for name in sorted(ctx.agent.sensitive):
        for value in spellings(get_path(variables, name)):
            shown = displayed(ctx.agent.fields.get(name), value)
            pieces = text.split(HIDDEN)
            text = HIDDEN.join(Redactor([value])(piece).replace(HIDDEN, shown) for piece in pieces)
    # Other agents' values and this turn's rejected ones are only known by their text.
    return str(ctx.scope.sensitive.redact_codes(text))


def displayed(field: Field | None, value: str) -> str:
    if field is None or field.sensitive_display not in ("mask", "replace"):
        return HIDDEN
    if field.sensitive_display == "replace":
        return f"[{field.name.upper()}]"
    config = {key.replace("_", "").lower(): text for key, text in field.mask_config.items()}
    first, last = config.get("showfirst", "0"), config.get("showlast", "4")
    shown = mask(value, f"{first}*{last}", config.get("char") or config.get("maskchar"))
    return mask(value, "all") if shown == value else shown


def _volunteered(agent: Agent, name: str, message: str) -> Iterator[str | None]:
    """What a message holds that has the field's pattern or shape, or its name before it."""
    field, entity = agent.fields.get(name), agent.entities.get(name)
    if field and field.pattern:
        yield field.pattern.extract(message, field.pattern_group)
    if entity and entity.pattern:
        yield entity.pattern.extract(message)
    if field and field.type in PII:
        yield Regex(PII[field.type]).extract(message)
    words = "[ _]".join(map(re.escape, name.rpartition(".")[2].split("_")))
    if named := re.search(rf"\b{words}(?: is|:| =)? (.{{1,60}})", message, re.IGNORECASE):
        yield from (code for code in find_codes(named[1])[:1] if named[1].startswith(code))
