"""Writing the values that pass their checks to a thread."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from fanfold.abl.expressions.values import Json, get_path, is_number, set_path
from fanfold.abl.program import Field
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.checking import Rejection, check, compute
from fanfold.conversation.gather.fields import (
    ORIGINAL,
    clear_fields,
    conversion_of,
    dependants,
    is_locked,
    lookup_of,
    value_of,
)
from fanfold.conversation.gather.locale import CustomerLocale, locale_of
from fanfold.conversation.gather.lookups import NearMatch
from fanfold.conversation.gather.mentions import as_written, mentions_in
from fanfold.conversation.gather.schema import Candidates
from fanfold.conversation.gather.sources import note_source
from fanfold.conversation.gather.units import convert
from fanfold.conversation.recall import recall_on
from fanfold.conversation.rules.sensitive import hide_as_written
from fanfold.engine.redaction import HIDDEN, spellings
from fanfold.engine.threads import in_thread


@dataclass(frozen=True, slots=True)
class Extraction:
    """The result of storing values.

    `filled` names the fields that got a value, and `corrected` those of them that had another.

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
    invalidated: tuple[str, ...] = ()
    """The fields that lost their values, since they depend on a corrected one."""


async def store(
    ctx: AgentContext, fields: Sequence[Field], reading: Candidates, locale: CustomerLocale
) -> Extraction:
    offered = [field for field in fields if _is_offered(ctx, field, reading)]
    for field in fields:
        if field.sensitive:
            hide_as_written(ctx.scope, reading.candidates.get(field.name), ctx.message or "")
    values, rejected = {}, []
    for field in offered:
        value = await check(ctx, field, reading, locale)
        guessed = field.infer and field.name in reading.inferred
        if value is None or (guessed and isinstance(value, Rejection | NearMatch)):
            continue
        if isinstance(value, Rejection):
            rejected.append(value)
            if conversion_of(ctx, field):  # the next bare number is in its own unit again
                ctx.thread.progress.gather.choices.pop(field.name, None)
        elif isinstance(value, NearMatch):
            _suggest(ctx, field, value)
        else:
            if field.sensitive:
                ctx.scope.hide(value)
                await hide_wording(ctx, field, value)
            if guessed and field.infer_confirm:
                ctx.thread.progress.gather.inferred[field.name] = value
            else:
                values[field] = value
    return await write(ctx, values, rejected)


async def check_passed(ctx: AgentContext) -> None:
    """Look up and convert the customer's values that a route has brought, before any is used."""
    state = ctx.thread.progress.gather
    names, state.unchecked = dict.fromkeys(state.unchecked), []
    passed = {name: get_path(ctx.thread.variables, name) for name in ctx.agent.fields if names}
    for field in (ctx.agent.fields[name] for name in names if name in ctx.agent.fields):
        if not is_locked(ctx, field) and (value := value_of(ctx, field)) is not None:
            clear_fields(ctx, [field])
            await store(ctx, [field], Candidates(passed | {field.name: value}), locale_of(ctx))


async def hide_wording(ctx: AgentContext, field: Field, value: Json) -> None:
    """Hide the "3 March 1990" of a date, too. Words with no digit are needed in other sentences."""
    if value is None:
        return
    mentions = mentions_in(ctx, ctx.turn_input)
    written = await compute([field], partial(as_written, mentions, field, value), ctx.turn_input)
    if isinstance(written, str) and written != value and any(map(str.isdigit, written)):
        for spelling in spellings(value):
            ctx.scope.sensitive.reworded(spelling, written)


async def confirm(ctx: AgentContext, fields: Sequence[Field], *, agreed: bool) -> Extraction:
    """Store the values that were inferred for `fields`, or drop them for good."""
    state = ctx.thread.progress.gather
    values = {field: state.inferred.pop(field.name) for field in fields}
    if agreed:
        return await write(ctx, values, [])
    state.declined += [field.name for field in fields]
    return Extraction()


def _is_offered(ctx: AgentContext, field: Field, reading: Candidates) -> bool:
    if field.name not in reading.candidates:
        return False
    if not field.infer or field.name not in reading.inferred:
        return True
    wanted = value_of(ctx, field) is None and field.name not in ctx.thread.progress.gather.declined
    return wanted and reading.inferred[field.name] >= field.infer_confidence


async def write(
    ctx: AgentContext, given: dict[Field, Json], rejected: list[Rejection]
) -> Extraction:
    """Store the customer's values, which have had their checks, and count the rejected ones."""
    values = {field: await _converted(ctx, field, value) for field, value in given.items()}
    before = {field: value_of(ctx, field) for field in values}
    filled = [field.name for field in values if before[field] != values[field]]
    corrected = [field.name for field in values if before[field] not in (None, values[field])]
    invalidated = _invalidate(ctx, list(values), corrected)
    for field, value in values.items():
        clear_fields(ctx, [field])
        set_path(ctx.thread.variables, field.name, value)
        note_source(ctx, [field.name], "user_input")
        if (conversion := conversion_of(ctx, field)) and conversion.changes_unit:
            set_path(ctx.thread.variables, f"{ORIGINAL}.{field.name}", given[field])
    if filled and ctx.agent.memory.recall:
        names = (name for f in values if f.name in filled for name in (f.name, f.entity) if name)
        recall_on(ctx, *(f"entity:{name}:extracted" for name in names))
    exhausted = _count_failures(ctx, rejected)
    if filled or rejected:
        ctx.trace(
            events.gather_extraction,
            values={field.name: _shown(field, values[field]) for field in values},
            corrected=corrected,
            rejected={rejection.field.name: rejection.line for rejection in rejected},
        )
    return Extraction(
        tuple(filled), tuple(corrected), tuple(rejected), exhausted, invalidated=invalidated
    )


async def _converted(ctx: AgentContext, field: Field, value: Json) -> Json:
    if (conversion := conversion_of(ctx, field)) is None or not is_number(value):
        return value
    converted = await in_thread(partial(convert, value, conversion.unit, conversion.target))
    if field.sensitive:
        ctx.scope.hide(converted)
    return converted


def _suggest(ctx: AgentContext, field: Field, near: NearMatch) -> None:
    """A value that it would replace is dropped, since the customer has taken it back."""
    had = value_of(ctx, field)
    if had == near.value:
        return
    _invalidate(ctx, [field], [] if had is None else [field.name])
    clear_fields(ctx, [field])
    ctx.thread.progress.gather.suggested[field.name] = near.value
    ctx.trace(
        events.lookup_fuzzy_confirmation_requested,
        field=field.name,
        table=lookup_of(ctx, field),
        suggested=near.value,
        score=near.score,
    )


def _invalidate(ctx: AgentContext, given: list[Field], corrected: list[str]) -> tuple[str, ...]:
    """Clear what depends on the corrected fields, and name those that lose a value by it."""
    if not corrected:
        return ()
    stale = dependants([*given, *ctx.agent.all_fields], corrected)
    held = (each.name for each in stale if get_path(ctx.thread.variables, each.name) is not None)
    lost = [name for name in dict.fromkeys(held) if all(name != each.name for each in given)]
    clear_fields(ctx, stale)
    ctx.trace(events.correction_invalidation, correctedFields=corrected, invalidatedFields=lost)
    return tuple(lost)


def _count_failures(ctx: AgentContext, rejected: list[Rejection]) -> tuple[str, ...]:
    """The fields that have just reached their `max_retries`."""
    failures, exhausted = ctx.thread.progress.gather.failures, []
    for field in (each.field for each in rejected if each.field.validation or each.field.lookup):
        count = failures[field.name] = failures.get(field.name, 0) + 1
        if field.max_retries is not None and count == max(field.max_retries, 1):
            exhausted.append(field.name)
    return tuple(exhausted)


def _shown(field: Field, value: Json) -> Json:
    """A yes or a small number cannot be found again in an event, so it is never put there."""
    return HIDDEN if field.sensitive else value
