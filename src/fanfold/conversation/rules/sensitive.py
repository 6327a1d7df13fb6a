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
            scope.hide(list(_volunteered(agent, name, message)))


def hide_reply(scope: Scope, text: str) -> None:
    """Hide the answer to a sensitive question, unless it is a word such as "no" or "thanks"."""
    if not is_filler(text) and yes_or_no(text, language_of("en")) is None:
        scope.hide(text)
        hide_codes(scope, text)


def hide_codes(scope: Scope, text: str) -> None:
    scope.hide([code for code in find_codes(text) if len(code) > 2][:_MOST_CODES])


def hide_as_written(scope: Scope, value: Json, text: str) -> None:
    """Hide a value, and the way that the text spells it if that has other spaces or dashes."""
    scope.hide(value)
    for spelling in spellings(value):
        letters = [re.escape(letter) for letter in spelling if letter.isalnum()]
        if 2 < len(letters) <= _LONGEST_SPELLING:
            written = re.search(r"[\W_]{0,2}".join(letters), text, re.IGNORECASE)
            scope.hide(written and written[0])


def hide_values(ctx: AgentContext) -> None:
    """Hide what the agent's sensitive variables hold now."""
    if ctx.agent.sensitive:
        ctx.scope.hide([get_path(ctx.env().variables, name) for name in ctx.agent.sensitive])


def holds_sensitive(ctx: AgentContext) -> bool:
    return bool(ctx.agent.sensitive or ctx.scope.run.writer.redact.values)


def masked(ctx: AgentContext, text: str) -> str:
    """Text for the customer, with each sensitive value shown as its field says."""
    text = scrub(text)
    if not holds_sensitive(ctx):
        return text
    variables = ctx.env().variables
    for name in sorted(ctx.agent.sensitive):
        for value in spellings(get_path(variables, name)):
            shown = displayed(ctx.agent.fields.get(name), value)
            pieces = text.split(HIDDEN)
            text = HIDDEN.join(Redactor([value])(piece).replace(HIDDEN, shown) for piece in pieces)
    # Rejected values and other agents' are only known by their text. Plain words among them may
    # have been no value at all, and would be cut out of every later sentence.
    hidden = ctx.scope.run.writer.redact.values
    coded = Redactor(value for value in hidden if len(value) > 2 and re.search(r"[\d@]", value))
    return str(coded(text))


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
    """What a message holds that has the field's pattern, its name before it, or a known shape."""
    field, entity = agent.fields.get(name), agent.entities.get(name)
    if field and field.pattern:
        yield field.pattern.extract(message, field.pattern_group)
    if entity and entity.pattern:
        yield entity.pattern.extract(message)
    for kind, source in PII.items():
        if kind in ("credit_card", "ssn") or (field and field.type == kind):
            yield Regex(source).extract(message)
    words = "[ _]".join(map(re.escape, name.rpartition(".")[2].split("_")))
    if named := re.search(rf"\b{words}(?: is|:| =)? (.{{1,60}})", message, re.IGNORECASE):
        yield from (code for code in find_codes(named[1])[:1] if named[1].startswith(code))
