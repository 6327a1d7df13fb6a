"""Which fields are active, filled, missing or awaited."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fanfold.abl.expressions.values import Json, clear_path, get_path, has_value
from fanfold.abl.program import Field

if TYPE_CHECKING:
    from fanfold.conversation.activation import Activation


def value_of(act: Activation, field: Field) -> Json:
    """The field's value, or None. What the host has said of the session counts as one."""
    value = get_path(act.env().variables, field.name) if field.name in act.host else None
    if value is None:
        value = get_path(act.thread.variables, field.name)
    return value if has_value(value) else None


def active(act: Activation, fields: Iterable[Field]) -> list[Field]:
    env = act.env()

    def is_active(field: Field) -> bool:
        needs = field.depends_on if field.progressive else ()
        if not all(has_value(get_path(env.variables, name)) for name in needs):
            return False
        return field.active_when is None or field.active_when.holds(env)

    return [field for field in fields if is_active(field)]


def missing(act: Activation, fields: Iterable[Field]) -> list[Field]:
    """The fields that gathering waits for, in order. One that is never asked is not among them."""
    inferred = act.thread.progress.gather.inferred
    return [
        field
        for field in active(act, fields)
        if value_of(act, field) is None
        and (
            field.name in inferred
            or (field.required and field.default is None and not field.extract_only)
        )
    ]


def awaited(act: Activation) -> list[Field]:
    """The fields that the thread last asked for."""
    fields = act.agent.fields
    return [fields[name] for name in act.thread.progress.gather.asked if name in fields]


def clear_fields(act: Activation, fields: Iterable[Field]) -> None:
    state = act.thread.progress.gather
    for field in fields:
        clear_path(act.thread.variables, field.name)
        state.inferred.pop(field.name, None)
        state.failures.pop(field.name, None)


def end_gathering(act: Activation, fields: Iterable[Field]) -> None:
    clear_fields(act, (field for field in fields if field.transient))


def dependants(fields: Sequence[Field], names: Iterable[str]) -> list[Field]:
    """The fields that depend on any of `names`, at any remove."""
    reached, found = set(names), []
    while more := [f for f in fields if f.name not in reached and reached & set(f.depends_on)]:
        found += more
        reached.update(field.name for field in more)
    return found
