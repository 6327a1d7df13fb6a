"""The checks between a candidate and its field: type and rule, source, lookup table and unit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from fanfold.abl.expressions.values import Json, get_path, is_number, to_text
from fanfold.abl.program import Conversion, Field
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.fields import (
    awaited_end,
    conversion_of,
    is_judged,
    kind_of,
    lookup_of,
    takes_answers,
)
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.lookups import NearMatch, NoMatch, look_up
from fanfold.conversation.gather.mentions import mentions_in
from fanfold.conversation.gather.numbers import decimal_commas, is_misread
from fanfold.conversation.gather.quantities import in_own_unit, is_in_another_unit, sole_quantity
from fanfold.conversation.gather.ranges import completed
from fanfold.conversation.gather.schema import Candidates
from fanfold.conversation.gather.sources import is_stated, is_written
from fanfold.conversation.gather.units import LARGEST, as_given, convert
from fanfold.conversation.gather.values import Invalid, leaves, read_value
from fanfold.engine.redaction import HIDDEN
from fanfold.engine.threads import in_thread

T = TypeVar("T")

_LONG_TEXT = 2000


@dataclass(frozen=True, slots=True)
class Rejection:
    """A value that was not stored. `line` is the key of the built-in line that says why.

    That line may quote `value`.
    """

    field: Field
    line: str
    value: Json = None


async def compute(fields: Sequence[Field], work: Callable[[], T], text: str = "") -> T:
    """Do pure work, off the event loop if it may import a library or has much to read."""
    slow = len(text) > _LONG_TEXT or any(kind_of(f) in ("date", "phone", "number") for f in fields)
    return await in_thread(work) if slow else work()


async def check(
    ctx: AgentContext, field: Field, reading: Candidates, locale: CustomerLocale
) -> Json | Rejection | NearMatch:
    """The value in the field's own unit and its table's spelling. None says to pass it over."""
    if not takes_answers(ctx.agent, field.name):
        ctx.trace(events.gather_source_refused, field=field.name, sources=["user_input"])
        return Rejection(field, "gather_source_refused")
    if field.name in reading.invalid and is_judged(field):
        return Rejection(field, "gather_invalid_value")
    raw, had = reading.candidates[field.name], get_path(ctx.thread.variables, field.name)
    text = ctx.message or ctx.turn_input
    conversion, words = conversion_of(ctx, field), f"{ctx.turn_input}\n\n{text}"
    choices = list(map(to_text, ctx.thread.progress.gather.choices.get(field.name, ())))
    picked = None
    if conversion and isinstance(raw, str):  # such as a choice, whose unit the message lacks
        picked = await in_thread(partial(sole_quantity, raw, locale))
    if picked:
        words, raw = to_text(raw), picked.size
    elif raw in choices:
        words = raw
    if field.range:
        raw = completed(raw, had if awaited_end(ctx, field) else None, text)
    try:
        value = await compute([field], partial(_typed, field, raw, text, locale), text)
    except Invalid as invalid:
        return Rejection(field, invalid.line)
    if field.name in ctx.agent.satisfied_by and not await _is_customers(ctx, field, value, reading):
        ctx.trace(events.gather_source_refused, field=field.name, sources=["unknown"])
        return None
    if conversion and is_number(value):
        if abs(value) > LARGEST:
            return Rejection(field, "gather_invalid_number")
        if value == had and not (picked or is_written(value, ctx.turn_input)):
            return as_given(ctx.thread.variables, field.name)  # a model's echo of the result
        others = list(leaves([v for name, v in reading.candidates.items() if name != field.name]))
        said = raw if field.type == "integer" and is_number(raw) and abs(raw) <= LARGEST else value
        try:
            work = partial(in_own_unit, said, conversion.unit, words, locale, choices, others)
            value = await in_thread(work)
        except Invalid as invalid:
            return Rejection(field, invalid.line)
        if field.type == "integer" and not await in_thread(partial(_is_whole, value, conversion)):
            line = "gather_unclear_quantity" if value == said else "gather_invalid_unit"
            return Rejection(field, line)
    elif field.unit and field.type != "currency" and is_number(value):
        is_foreign = partial(is_in_another_unit, value, field.unit, words, locale)
        if await in_thread(is_foreign):
            return Rejection(field, "gather_invalid_unit")
    return await _listed(ctx, field, value)


async def was_stated(ctx: AgentContext, field: Field, value: Json, text: str) -> bool:
    return await compute([field], partial(is_stated, field, value, mentions_in(ctx, text)), text)


def _is_whole(value: float, conversion: Conversion) -> bool:
    """In the unit that it is asked in, or in the one that it is stored in."""
    return value % 1 == 0 or convert(value, conversion.unit, conversion.target) % 1 == 0


def _typed(field: Field, raw: Json, text: str, locale: CustomerLocale) -> Json:
    """A model may have made a number of digits that are none, and a range may lack them."""
    if field.range and kind_of(field) == "number" and decimal_commas(text, locale):
        raise Invalid("gather_invalid_number")
    if any(is_number(each) and is_misread(each, text, locale) for each in leaves(raw)):
        raise Invalid("gather_invalid_number")
    return read_value(field, raw, locale)


async def _is_customers(ctx: AgentContext, field: Field, value: Json, reading: Candidates) -> bool:
    """Whether the customer wrote it, since a model or an earlier request may have supplied it."""
    had = list(leaves(as_given(ctx.thread.variables, field.name)))
    new = [each for each in leaves(value) if each not in had]
    texts = [ctx.turn_input]
    if field.infer and field.name in reading.inferred:
        texts += [entry.text for entry in ctx.thread.history if entry.role == "user"]
    for text in texts:
        if await was_stated(ctx, field, new, text):
            return True
    return False


async def _listed(ctx: AgentContext, field: Field, value: Json) -> Json | Rejection | NearMatch:
    """While an offer is open, only an entry that the customer has written takes its place."""
    match = await look_up(ctx, field, value)
    if field.name in ctx.thread.progress.gather.suggested:
        stands = not isinstance(match, NearMatch | NoMatch)
        return (
            match.value if stands and await was_stated(ctx, field, value, ctx.turn_input) else None
        )
    if not isinstance(match, NoMatch):
        return match if isinstance(match, NearMatch) else match.value
    shown = HIDDEN if field.sensitive else match.value
    ctx.trace(
        events.lookup_validation_failed,
        field=field.name,
        table=lookup_of(ctx, field),
        value=shown,
        error=match.error,
    )
    if field.sensitive:
        return Rejection(field, "gather_not_in_table_sensitive")
    return Rejection(field, "gather_not_in_table", match.value)
