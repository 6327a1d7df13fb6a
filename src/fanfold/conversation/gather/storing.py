"""Checking candidates and writing the good ones to a thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from fanfold.abl.expressions.values import Json, set_path
from fanfold.abl.program import Field
from fanfold.conversation.gather.fields import clear_fields, dependants, value_of
from fanfold.conversation.gather.kinds import is_judged, kind_of
from fanfold.conversation.gather.place import Place
from fanfold.conversation.gather.results import Extraction, Rejection
from fanfold.conversation.gather.schema import Reading
from fanfold.conversation.gather.values import Invalid, read_value
from fanfold.conversation.rules.sensitive import hide_as_written
from fanfold.engine.redaction import HIDDEN
from fanfold.engine.threads import in_thread

if TYPE_CHECKING:
    from fanfold.conversation.activation import Activation

T = TypeVar("T")

_LONG_TEXT = 2000


async def compute(fields: Sequence[Field], work: Callable[[], T], text: str = "") -> T:
    """Do pure work, off the event loop if it may import a library or has much to read."""
    slow = len(text) > _LONG_TEXT or any(kind_of(f) in ("date", "phone", "number") for f in fields)
    return await in_thread(work) if slow else work()


async def store(
    act: Activation, fields: Sequence[Field], reading: Reading, place: Place
) -> Extraction:
    offered = [field for field in fields if _is_offered(act, field, reading)]
    for field in fields:
        if field.sensitive:
            hide_as_written(act.scope, reading.candidates.get(field.name), act.message or "")
    checked = await compute(offered, lambda: [_check(field, reading, place) for field in offered])
    values, rejected = {}, []
    for field, value in zip(offered, checked, strict=True):
        guessed = field.infer and field.name in reading.inferred
        if isinstance(value, Rejection):
            rejected += [] if guessed else [value]
            continue
        if field.sensitive:
            act.scope.hide(value)
        if guessed and field.infer_confirm:
            act.thread.progress.gather.inferred[field.name] = value
        else:
            values[field] = value
    return _write(act, values, rejected)


def confirm(act: Activation, fields: Sequence[Field], *, agreed: bool) -> Extraction:
    """Store the values that were inferred for `fields`, or drop them for good."""
    state = act.thread.progress.gather
    values = {field: state.inferred.pop(field.name) for field in fields}
    if agreed:
        return _write(act, values, [])
    state.declined += [field.name for field in fields]
    return Extraction()


def _is_offered(act: Activation, field: Field, reading: Reading) -> bool:
    if field.name not in reading.candidates:
        return False
    if not field.infer or field.name not in reading.inferred:
        return True
    wanted = value_of(act, field) is None and field.name not in act.thread.progress.gather.declined
    return wanted and reading.inferred[field.name] >= field.infer_confidence


def _check(field: Field, reading: Reading, place: Place) -> Json | Rejection:
    if field.name in reading.invalid and is_judged(field):
        return Rejection(field, "gather_invalid_value")
    try:
        return read_value(field, reading.candidates[field.name], place)
    except Invalid as invalid:
        return Rejection(field, invalid.line)


def _write(act: Activation, values: dict[Field, Json], rejected: list[Rejection]) -> Extraction:
    state = act.thread.progress.gather
    before = {field: value_of(act, field) for field in values}
    filled = [field.name for field in values if before[field] != values[field]]
    corrected = [field.name for field in values if before[field] not in (None, values[field])]
    if corrected:
        clear_fields(act, dependants([*values, *act.agent.fields.values()], corrected))
    for field, value in values.items():
        clear_fields(act, [field])
        set_path(act.thread.variables, field.name, value)
    exhausted = []
    for field in (rejection.field for rejection in rejected if rejection.field.validation):
        count = state.failures[field.name] = state.failures.get(field.name, 0) + 1
        if field.max_retries is not None and count == max(field.max_retries, 1):
            exhausted.append(field.name)
    if filled or rejected:
        act.trace(
            "gather_extraction",
            values={field.name: _shown(field, values[field]) for field in values},
            corrected=corrected,
            rejected={rejection.field.name: rejection.line for rejection in rejected},
        )
    return Extraction(tuple(filled), tuple(corrected), tuple(rejected), tuple(exhausted))


def _shown(field: Field, value: Json) -> Json:
    """A yes or a small number cannot be found again in an event, so it is never put there."""
    return HIDDEN if field.sensitive else value
