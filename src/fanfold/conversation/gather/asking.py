"""Asking for what is missing, and telling a model where gathering stands."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fanfold.abl.expressions.compiled import Template
from fanfold.abl.expressions.values import Json, to_text
from fanfold.abl.program import Field
from fanfold.conversation.gather.answers import answer, is_no_answer, wants_code
from fanfold.conversation.gather.fields import active, missing, value_of
from fanfold.conversation.gather.kinds import is_free, kind_of, label, options_of
from fanfold.conversation.gather.place import place_of
from fanfold.conversation.gather.results import Extraction, Rejection
from fanfold.conversation.rules.sensitive import displayed, masked
from fanfold.intents.wording import yes_or_no

if TYPE_CHECKING:
    from fanfold.conversation.activation import Activation

_NOTHING = Extraction()


def ask_for(
    act: Activation,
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
    state, extraction = act.thread.progress.gather, extraction or _NOTHING
    wanted = missing(act, fields := list(fields))
    retried = [r.field for r in extraction.rejected if r.field in wanted]
    for rejection in extraction.rejected:
        if not (rejection.field in retried and rejection.field.retry_prompt):
            act.say(_why(act, rejection))
    if not wanted:
        return False
    if not retried and (guess := next((f for f in wanted if f.name in state.inferred), None)):
        state.asked = [guess.name]
        act.ask(_confirmation(act, guess), "confirmation")
        return True
    wanted = retried or wanted
    if act.model is None or extraction.unaided or all(f.strategy == "pattern" for f in wanted):
        wanted = wanted[:1]
    state.asked = [field.name for field in wanted]
    if said.rstrip().endswith("?"):
        act.ask(said, "field", say=False)
    elif retried:
        act.ask("\n".join(_again(act, field) for field in wanted), "field")
    else:
        act.ask(_question(act, wanted, prompt, alone=len(fields) == 1), "field")
    return True


def expect(act: Activation, fields: Iterable[Field]) -> None:
    """Take the next message as an answer to the missing fields, which the model has asked for."""
    act.thread.progress.gather.asked = [field.name for field in missing(act, fields)]


def prompt_for(act: Activation, field: Field) -> str:
    text = masked(act, field.prompt.render(act.env())).strip()
    return act.line("gather_prompt", fields=label(field)) if text in ("", field.name) else text


def correction_notice(act: Activation, extraction: Extraction) -> str:
    """The line that tells of corrected fields; empty if there are none."""
    names = ", ".join(label(act.agent.fields[name]) for name in extraction.corrected)
    return names and act.line("gather_correction_applied", fields=names)


def briefing(act: Activation, fields: Iterable[Field], extraction: Extraction | None = None) -> str:
    """What a model has to know to ask for the rest itself; empty if there are no fields."""
    fields, inferred = active(act, fields), act.thread.progress.gather.inferred
    wanted = missing(act, fields)
    values = {field: value_of(act, field) for field in fields}
    sections = {
        "Already known (do not ask again):": [
            _stated(field, field.default if value is None else value)
            for field, value in values.items()
            if value is not None or field.default is not None
        ],
        "Ask the customer to confirm:": [
            _stated(field, inferred[field.name]) for field in wanted if field.name in inferred
        ],
        "Still needed (ask for these):": [
            f"{field.name}: {prompt_for(act, field)}{_choices(field)}"
            for field in wanted
            if field.name not in inferred
        ],
        "Just rejected (say why, and ask again):": [
            f"{rejection.field.name}: {_why(act, rejection)} {_again(act, rejection.field)}"
            for rejection in (extraction or _NOTHING).rejected
        ],
    }
    return "\n".join("\n- ".join([title, *lines]) for title, lines in sections.items() if lines)


def fits(act: Activation, field: Field, text: str) -> bool | None:
    """Whether the text plainly is a value for the field, plainly is not, or might be."""
    if field.name in act.thread.progress.gather.inferred and yes_or_no(text) is not None:
        return True
    value = answer(field, text, place_of(act))[0]
    if value is None:
        unsure = kind_of(field) == "date" and any(map(str.isalpha, text))
        foreign = unsure and place_of(act).language != "en" and not is_no_answer(field, text)
        return None if foreign else False
    rule = field.validation.regex if field.validation else None
    if is_free(field) and isinstance(value, str):
        if rule is not None:
            return rule.search(value)
        if field.pattern and field.pattern.search(text):
            return True
        coded = wants_code(field) and not field.pattern and any(map(str.isdecimal, value))
        return True if coded else None
    return None if is_free(field) else True


def _question(
    act: Activation, fields: Sequence[Field], prompt: Template | None, *, alone: bool
) -> str:
    if prompt is None:
        return "\n".join(prompt_for(act, field) for field in fields)
    names = [field.name for field in fields]
    text = masked(act, prompt.render(act.env(_missing=names, _missingList=", ".join(names))))
    # A bare answer goes to one field, so the customer has to know which.
    clear = alone or act.model is not None or {"_missing", "_missingList"} & set(prompt.paths)
    return text if clear else f"{text}\n{prompt_for(act, fields[0])}"


def _confirmation(act: Activation, field: Field) -> str:
    value = to_text(act.thread.progress.gather.inferred[field.name])
    shown = displayed(field, value) if field.sensitive else value
    return act.line("gather_confirm_inferred", field=label(field), value=shown)


def _why(act: Activation, rejection: Rejection) -> str:
    field = rejection.field
    return act.line(rejection.line, field=label(field), options=", ".join(options_of(field)))


def _again(act: Activation, field: Field) -> str:
    retry = field.retry_prompt
    return prompt_for(act, field) if retry is None else masked(act, retry.render(act.env()))


def _stated(field: Field, value: Json) -> str:
    warning = " (sensitive: never repeat it to the customer)" if field.sensitive else ""
    return f"{field.name}: {json.dumps(value, ensure_ascii=False)}{warning}"


def _choices(field: Field) -> str:
    options = options_of(field)
    return f" (one of: {', '.join(options)})" if options else ""
