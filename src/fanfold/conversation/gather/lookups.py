"""Checking a field's value against its lookup table."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from fanfold.abl.expressions.values import Json, has_value, is_number, to_number, to_text
from fanfold.abl.program import Field
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.fields import lookup_of
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.gather.values import leaves
from fanfold.conversation.language import Language, plain
from fanfold.conversation.lookup_tables import Entries, RemoteTable, Table
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.engine.threads import in_thread

_MOST_ITEMS = 20
_LONGEST_VALUE = 500
_MOST_WORDS = 12
_PUNCTUATION = " .,!?\"'“”"
_LOOKUP: Step[Any] = Step("lookup", replay_failure=True)


@dataclass(frozen=True, slots=True)
class ExactMatch:
    """The value in the table's spelling."""

    value: Json


@dataclass(frozen=True, slots=True)
class NearMatch:
    """A value that the customer may have meant, and has to agree to."""

    value: Json
    score: float


@dataclass(frozen=True, slots=True)
class NoMatch:
    """A failed lookup.

    `value` is the item that the table lacks, and `error` the code of a service's failure.
    """

    value: Json
    error: str | None = None


Match: TypeAlias = ExactMatch | NearMatch | NoMatch


async def look_up(ctx: AgentContext, field: Field, value: Json) -> Match:
    """Look a value up in its field's table.

    Every item of a list or range must be in the table. With no table, any value is.
    """
    table = ctx.services.lookup_tables.get(ctx.thread.agent, {}).get(lookup_of(ctx, field) or "")
    if table is None:
        return ExactMatch(value)
    items = list(dict.fromkeys(leaves(value)))
    if len(items) > _MOST_ITEMS:
        return NoMatch(items[_MOST_ITEMS], "limit")
    spellings, scores = {}, []
    for item in items:
        match = await _match(ctx, field, table, item)
        if isinstance(match, NoMatch):
            return match
        number = to_number(match.value) if is_number(item) else None
        spellings[item] = to_text(match.value) if number is None else number
        scores += [match.score] if isinstance(match, NearMatch) else []
    respelled = _respelled(value, spellings)
    return NearMatch(respelled, min(scores)) if scores else ExactMatch(respelled)


async def _match(ctx: AgentContext, field: Field, table: Table, item: Json) -> Match:
    text = to_text(item)
    if len(text) > _LONGEST_VALUE:
        return NoMatch(item, "limit")
    if isinstance(table, RemoteTable):
        return await _ask(ctx, field, table, item)
    bare = text.strip(_PUNCTUATION)
    if (entry := table.exact(text) or table.exact(bare)) is not None:
        return ExactMatch(entry)
    if field.sensitive:  # an offer would give a valid value away
        return NoMatch(item)
    near = await in_thread(partial(table.nearest, bare)) or _within(table, bare, language_for(ctx))
    return NoMatch(item) if near is None else NearMatch(*near)


def _within(table: Entries, text: str, language: Language) -> tuple[str, float] | None:
    """The entry that a phrase such as "going to Leeds" ends in, and its share of the phrase."""
    words = text.split()
    for at in range(1, len(words)) if len(words) <= _MOST_WORDS else ():
        entry = table.exact(" ".join(words[at:]))
        if entry is not None and plain(words[at - 1]) in language.function_words:
            denied = language.has("values.denials", plain(" ".join(words[:at])))
            return None if denied else (entry, round(len(entry) / len(text), 6))
    return None


async def _ask(ctx: AgentContext, field: Field, service: RemoteTable, item: Json) -> Match:
    arguments = {"value": to_text(item), "field": service.field or field.name}

    async def call(scope: Scope) -> Any:
        scope.note(table=service.tool.name, field=field.name)
        answer = await service.tool.call(scope, arguments)
        if field.sensitive and isinstance(answer, Mapping):
            scope.hide(answer.get("matched_value"))
        return answer

    try:
        answer = await _LOOKUP.run(ctx.scope.next("lookup"), call, [service.tool.name, arguments])
    except StepFailed as failed:
        return NoMatch(item, failed.failure.code)
    if not isinstance(answer, Mapping) or answer.get("found") is not True:
        return NoMatch(item)
    return ExactMatch(answer["matched_value"] if has_value(answer.get("matched_value")) else item)


def _respelled(value: Json, spellings: Mapping[Json, Json]) -> Json:
    if isinstance(value, Mapping):
        return {key: _respelled(each, spellings) for key, each in value.items()}
    if isinstance(value, list):
        return [_respelled(each, spellings) for each in value]
    return spellings.get(value)
