"""Checking the values that were read, and writing the good ones to a thread."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from fanfold.abl.expressions.values import Json, set_path
from fanfold.abl.program import Field
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.fields import (
    clear_fields,
    dependants,
    is_judged,
    kind_of,
    value_of,
)
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.mentions import as_written, mentions_in
from fanfold.conversation.gather.schema import Candidates
from fanfold.conversation.gather.values import Invalid, read_value
from fanfold.conversation.recall import recall_on
from fanfold.conversation.rules.sensitive import hide_as_written
from fanfold.engine.redaction import HIDDEN, spellings
from fanfold.engine.threads import in_thread


@dataclass(frozen=True, slots=True)
class Rejection:
    """A value that was not stored. `line` is the key of the built-in line that says why."""

    field: Field
    line: str


@dataclass(frozen=True, slots=True)
class Extraction:
    """`filled` names the fields that got a value, and `corrected` those of them that had another.

    An `exhausted` field has just reached its `max_retries`. `elsewhere` says that the message
    gave no value and is about something that this agent does not handle. `unaided` says
    that the model failed, so that only bare answers can be understood for now.
    """

    filled: tuple[str, ...] = ()
    corrected: tuple[str, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    exhausted: tuple[str, ...] = ()
    elsewhere: bool = False
    unaided: bool = False


T = TypeVar("T")

_LONG_TEXT = 2000


async def compute(fields: Sequence[Field], work: Callable[[], T], text: str = "") -> T:
    """Do pure work, off the event loop if it may import a library or has much to read."""
    slow = len(text) > _LONG_TEXT or any(kind_of(f) in ("date", "phone", "number") for f in fields)
    return await in_thread(work) if slow else work()


async def store(
    ctx: AgentContext, fields: Sequence[Field], reading: Candidates, locale: CustomerLocale
) -> Extraction:
    offered = [field for field in fields if _is_offered(ctx, field, reading)]
    for field in fields:
        if field.sensitive:
            hide_as_written(ctx.scope, reading.candidates.get(field.name), ctx.message or "")
    checked = await compute(offered, lambda: [_check(field, reading, locale) for field in offered])
    values, rejected = {}, []
    for field, value in zip(offered, checked, strict=True):
        guessed = field.infer and field.name in reading.inferred
        if isinstance(value, Rejection):
            rejected += [] if guessed else [value]
            continue
        if field.sensitive:
            ctx.scope.hide(value)
            await hide_wording(ctx, field, value)
        if guessed and field.infer_confirm:
            ctx.thread.progress.gather.inferred[field.name] = value
        else:
            values[field] = value
    return _write(ctx, values, rejected)


async def hide_wording(ctx: AgentContext, field: Field, value: Json) -> None:
    """Hide the "3 March 1990" of a date, too. Words with no digit are needed in other sentences."""
    if value is None:
        return
    mentions = mentions_in(ctx, ctx.turn_input)
    written = await compute([field], partial(as_written, mentions, field, value), ctx.turn_input)
    if isinstance(written, str) and written != value and any(map(str.isdigit, written)):
        for spelling in spellings(value):
            ctx.scope.sensitive.reworded(spelling, written)


def confirm(ctx: AgentContext, fields: Sequence[Field], *, agreed: bool) -> Extraction:
    """Store the values that were inferred for `fields`, or drop them for good."""
    state = ctx.thread.progress.gather
    values = {field: state.inferred.pop(field.name) for field in fields}
    if agreed:
        return _write(ctx, values, [])
    state.declined += [field.name for field in fields]
    return Extraction()


def _is_offered(ctx: AgentContext, field: Field, reading: Candidates) -> bool:
    if field.name not in reading.candidates:
        return False
    if not field.infer or field.name not in reading.inferred:
        return True
    wanted = value_of(ctx, field) is None and field.name not in ctx.thread.progress.gather.declined
    return wanted and reading.inferred[field.name] >= field.infer_confidence


def _check(field: Field, reading: Candidates, locale: CustomerLocale) -> Json | Rejection:
    if field.name in reading.invalid and is_judged(field):
        return Rejection(field, "gather_invalid_value")
    try:
        return read_value(field, reading.candidates[field.name], locale)
    except Invalid as invalid:
        return Rejection(field, invalid.line)


def _write(ctx: AgentContext, values: dict[Field, Json], rejected: list[Rejection]) -> Extraction:
    state = ctx.thread.progress.gather
    before = {field: value_of(ctx, field) for field in values}
    filled = [field.name for field in values if before[field] != values[field]]
    corrected = [field.name for field in values if before[field] not in (None, values[field])]
    if corrected:
        clear_fields(ctx, dependants([*values, *ctx.agent.fields.values()], corrected))
    for field, value in values.items():
        clear_fields(ctx, [field])
        set_path(ctx.thread.variables, field.name, value)
    if filled and ctx.agent.memory.recall:
        names = (name for f in values if f.name in filled for name in (f.name, f.entity) if name)
        recall_on(ctx, *(f"entity:{name}:extracted" for name in names))
    exhausted = []
    for field in (rejection.field for rejection in rejected if rejection.field.validation):
        count = state.failures[field.name] = state.failures.get(field.name, 0) + 1
        if field.max_retries is not None and count == max(field.max_retries, 1):
            exhausted.append(field.name)
    if filled or rejected:
        ctx.trace(
            "gather_extraction",
            values={field.name: _shown(field, values[field]) for field in values},
            corrected=corrected,
            rejected={rejection.field.name: rejection.line for rejection in rejected},
        )
    return Extraction(tuple(filled), tuple(corrected), tuple(rejected), tuple(exhausted))


def _shown(field: Field, value: Json) -> Json:
    """A yes or a small number cannot be found again in an event, so it is never put there."""
    return HIDDEN if field.sensitive else value
