"""Asking for what is missing, and telling a model where gathering stands."""

import json
from collections.abc import Iterable, Sequence

from fanfold.abl.expressions.compiled import Template
from fanfold.abl.expressions.values import Json, get_path, to_text
from fanfold.abl.program import Field
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.checking import Rejection
from fanfold.conversation.gather.fields import (
    active,
    awaited_end,
    conversion_of,
    label,
    missing,
    options_of,
    takes_answers,
    value_of,
)
from fanfold.conversation.gather.sources import is_written
from fanfold.conversation.gather.storing import Extraction
from fanfold.conversation.gather.suggestions import offered_field
from fanfold.conversation.gather.units import spelling_of
from fanfold.conversation.gather.values import listed
from fanfold.conversation.rules.sensitive import displayed, masked
from fanfold.conversation.rules.shown_values import render_for_customer
from fanfold.conversation.visibility import is_hidden

_NOTHING = Extraction()
_MOST_QUICK_REPLIES = 8
_LONGEST_QUOTE = 60


def ask_for(
    ctx: AgentContext,
    fields: Iterable[Field],
    extraction: Extraction | None = None,
    *,
    prompt: Template | None = None,
    said: str = "",
) -> bool:
    """Say what was rejected and ask for what is missing. False if nothing is.

    With a model that is every missing field, and with none the first. `prompt` replaces the
    fields' own. `said` has just been said, and is the question itself if it ends like one.
    """
    state, extraction = ctx.thread.progress.gather, extraction or _NOTHING
    wanted = missing(ctx, fields := list(fields))
    retried = [r.field for r in extraction.rejected if r.field in wanted]
    for rejection in extraction.rejected:
        if not (rejection.field in retried and rejection.field.retry_prompt):
            ctx.say(rejection_line(ctx, rejection))
    if not wanted:
        return False
    if not retried and (offered := offered_field(ctx, wanted)):
        state.asked = [offered.name]
        ctx.ask(prompt_for(ctx, offered), "field").quick_replies = quick_replies(ctx, offered)
        return True
    if not retried and (guess := next((f for f in wanted if f.name in state.inferred), None)):
        state.asked = [guess.name]
        ctx.ask(_confirmation(ctx, guess), "confirmation")
        return True
    wanted = retried or wanted
    if ctx.model is None or extraction.unaided or all(f.strategy == "pattern" for f in wanted):
        wanted = wanted[:1]
    state.asked = [field.name for field in wanted]
    if choices := state.choices.get(wanted[0].name):
        state.asked = [wanted[0].name]
        asked = ctx.ask(question_of_choice(ctx, wanted[0], choices), "field")
    elif said.rstrip().endswith("?"):
        asked = ctx.ask(said, "field", say=False)
    elif retried:
        asked = ctx.ask("\n".join(_again(ctx, field) for field in wanted), "field")
    else:
        asked = ctx.ask(_question(ctx, wanted, prompt, alone=len(fields) == 1), "field")
    if len(state.asked) == 1:
        asked.quick_replies = quick_replies(ctx, wanted[0])
    return True


def quick_replies(ctx: AgentContext, field: Field) -> list[str]:
    """Return a field's suggestion, or its options where they are few and one is a whole answer."""
    if (suggested := ctx.thread.progress.gather.suggested.get(field.name)) is not None:
        return [listed(suggested)]
    options = options_of(field)
    suits = not (field.sensitive or field.list or field.range or field.preferences)
    return list(options) if suits and 1 < len(options) <= _MOST_QUICK_REPLIES else []


def expect(ctx: AgentContext, fields: Iterable[Field]) -> None:
    """Take the next message as an answer to the missing fields, which the model has asked for.

    A suggestion that the model has not named is offered here, as a yes will store it.
    """
    state, wanted = ctx.thread.progress.gather, missing(ctx, fields)
    state.asked = [field.name for field in wanted]
    offered = offered_field(ctx, wanted)
    if offered and not is_written(state.suggested[offered.name], ctx.reply.text):
        ctx.say(prompt_for(ctx, offered))


def prompt_for(ctx: AgentContext, field: Field) -> str:
    """The field's question, or the narrower one for a suggestion or for the rest of a range."""
    if (suggested := ctx.thread.progress.gather.suggested.get(field.name)) is not None:
        return ctx.line("gather_suggestion", field=label(field), value=listed(suggested))
    if end := awaited_end(ctx, field):
        given = listed(get_path(ctx.thread.variables, field.name))
        shown = displayed(field, given) if field.sensitive else given
        return ctx.line(f"gather_range_{end}", field=label(field), value=shown)
    text = masked(ctx, render_for_customer(ctx, field.prompt, ctx.env())).strip()
    return ctx.line("gather_prompt", fields=label(field)) if text in ("", field.name) else text


def question_of_choice(ctx: AgentContext, field: Field, choices: Sequence[Json]) -> str:
    """The field's question, naming the values that could not be told apart."""
    *others, last = (
        displayed(field, to_text(c)) if field.sensitive else to_text(c) for c in choices
    )
    return ctx.line(
        "gather_choice", prompt=prompt_for(ctx, field), others=", ".join(others), last=last
    )


def correction_notice(ctx: AgentContext, extraction: Extraction) -> str:
    """The line that tells of corrected fields; empty if there are none."""
    told = {
        "gather_correction_applied": extraction.corrected,
        "gather_correction_dependents_cleared": extraction.invalidated,
    }
    return " ".join(
        ctx.line(key, fields=", ".join(label(ctx.agent.fields[name]) for name in names))
        for key, names in told.items()
        if names
    )


def briefing(
    ctx: AgentContext, fields: Iterable[Field], extraction: Extraction | None = None
) -> str:
    """Describe what a model has to know, beside the values, to ask for the rest itself."""
    fields, state = active(ctx, fields), ctx.thread.progress.gather
    wanted, inferred = missing(ctx, fields), state.inferred
    sections = {
        "Assumed unless the customer says otherwise:": [
            _stated(ctx, field, field.default)
            for field in fields
            if field.default is not None and value_of(ctx, field) is None
        ],
        "Not yet confirmed:": [
            _stated(ctx, field, inferred[field.name]) for field in wanted if field.name in inferred
        ],
        "Still needed:": [
            f"{field.name}: {_for_a_model(ctx, field)}{_choices(field)}"
            for field in wanted
            if field.name not in (*inferred, *state.suggested)
            if takes_answers(ctx.agent, field.name)
        ],
        "Still needed, but not from the customer:": [
            field.name for field in wanted if not takes_answers(ctx.agent, field.name)
        ],
        "Close to a valid value, which the customer must confirm:": [
            f"{field.name}: {_for_a_model(ctx, field)}"
            for field in wanted
            if field.name in state.suggested
        ],
        "Just rejected:": [
            f"{each.field.name}: {rejection_line(ctx, each)} {_again(ctx, each.field)}"
            for each in (extraction or _NOTHING).rejected
        ],
    }
    return "\n".join("\n- ".join([title, *lines]) for title, lines in sections.items() if lines)


def _for_a_model(ctx: AgentContext, field: Field) -> str:
    """The narrower questions quote the value."""
    if is_hidden(ctx, field.name):
        return masked(ctx, render_for_customer(ctx, field.prompt, ctx.env()))
    return prompt_for(ctx, field)


def _question(
    ctx: AgentContext, fields: Sequence[Field], prompt: Template | None, *, alone: bool
) -> str:
    if prompt is None or all(awaited_end(ctx, field) for field in fields):
        return "\n".join(prompt_for(ctx, field) for field in fields)
    names = [field.name for field in fields]
    env = ctx.env(_missing=names, _missingList=", ".join(names))
    text = masked(ctx, render_for_customer(ctx, prompt, env))
    # A bare answer goes to one field, so the customer has to know which.
    clear = alone or ctx.model is not None or {"_missing", "_missingList"} & set(prompt.paths)
    return text if clear else f"{text}\n{prompt_for(ctx, fields[0])}"


def _confirmation(ctx: AgentContext, field: Field) -> str:
    value = to_text(ctx.thread.progress.gather.inferred[field.name])
    shown = displayed(field, value) if field.sensitive else value
    return ctx.line("gather_confirm_inferred", field=label(field), value=shown)


def rejection_line(ctx: AgentContext, rejection: Rejection) -> str:
    field = rejection.field
    value = " ".join(to_text(rejection.value).split())
    quote = value if len(value) <= _LONGEST_QUOTE else f"{value[:_LONGEST_QUOTE]}…"
    options = ", ".join(options_of(field))
    unit = spelling_of(conversion.unit) if (conversion := conversion_of(ctx, field)) else field.unit
    line = ctx.line(rejection.line, field=label(field), options=options, value=quote, unit=unit)
    return masked(ctx, line)


def _again(ctx: AgentContext, field: Field) -> str:
    retry = field.retry_prompt
    if retry is None:
        return prompt_for(ctx, field)
    return masked(ctx, render_for_customer(ctx, retry, ctx.env()))


def _stated(ctx: AgentContext, field: Field, value: Json) -> str:
    if is_hidden(ctx, field.name):
        return f"{field.name}: a hidden value"
    warning = " (sensitive: never repeat it to the customer)" if field.sensitive else ""
    return f"{field.name}: {json.dumps(value, ensure_ascii=False)}{warning}"


def _choices(field: Field) -> str:
    options = options_of(field)
    return f" (one of: {', '.join(options)})" if options else ""
