"""What a field's declaration says, and which fields are active, filled, missing or awaited."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from fanfold.abl.expressions.values import Json, clear_path, get_path, has_value
from fanfold.abl.program import Field
from fanfold.conversation.context import AgentContext

Kind: TypeAlias = Literal["text", "number", "boolean", "date", "email", "phone", "unchecked"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("string", "text", "free_text", "pattern", "enum"), "text"),
    **dict.fromkeys(("number", "float", "currency", "integer"), "number"),
    **dict.fromkeys(("date", "datetime"), "date"),
    "boolean": "boolean",
    "email": "email",
    "phone": "phone",
}
_WORD_BREAK = re.compile(r"[_.\-]+|(?<=[a-z])(?=[A-Z])")


def kind_of(field: Field) -> Kind:
    return _KINDS.get(field.type, "unchecked")


def options_of(field: Field) -> tuple[str, ...]:
    return field.options or (field.validation.options if field.validation else ())


def is_judged(field: Field) -> bool:
    return field.validation is not None and field.validation.judged


def is_free(field: Field) -> bool:
    """Whether any words could be its value, so that none can be picked out without a model."""
    return kind_of(field) in ("text", "unchecked") and not options_of(field)


def is_plain(field: Field) -> bool:
    """Whether it is a string with nothing to recognise it by."""
    return kind_of(field) == "text" and not (options_of(field) or field.hints or field.pattern)


def label(field: Field) -> str:
    """Its name as words: `order_id` is "order id"."""
    return _WORD_BREAK.sub(" ", field.name).strip().lower()


def value_of(ctx: AgentContext, field: Field) -> Json:
    """The field's value, or None. What the host has said of the session counts as one."""
    value = get_path(ctx.env().variables, field.name) if field.name in ctx.host else None
    if value is None:
        value = get_path(ctx.thread.variables, field.name)
    return value if has_value(value) else None


def is_locked(ctx: AgentContext, field: Field) -> bool:
    """Whether its value comes from the host or another trusted source, and so may not change."""
    variable = ctx.agent.memory.session.get(field.name)
    trusted = (
        field.name in ctx.host
        or field.name in ctx.thread.locked
        or (variable and variable.readonly)
    )
    return bool(trusted) and value_of(ctx, field) is not None


def active(ctx: AgentContext, fields: Iterable[Field]) -> list[Field]:
    env = ctx.env()

    def is_active(field: Field) -> bool:
        needs = field.depends_on if field.progressive else ()
        if not all(has_value(get_path(env.variables, name)) for name in needs):
            return False
        return field.active_when is None or field.active_when.holds(env)

    return [field for field in fields if is_active(field)]


def missing(ctx: AgentContext, fields: Iterable[Field]) -> list[Field]:
    """The fields that gathering waits for, in order. One that is never asked is not among them."""
    inferred = ctx.thread.progress.gather.inferred
    return [
        field
        for field in active(ctx, fields)
        if value_of(ctx, field) is None
        and (
            field.name in inferred
            or (field.required and field.default is None and not field.extract_only)
        )
    ]


def awaited(ctx: AgentContext) -> list[Field]:
    """The fields that the thread last asked for."""
    fields = ctx.agent.fields
    return [fields[name] for name in ctx.thread.progress.gather.asked if name in fields]


def clear_fields(ctx: AgentContext, fields: Iterable[Field]) -> None:
    state = ctx.thread.progress.gather
    for field in fields:
        clear_path(ctx.thread.variables, field.name)
        state.inferred.pop(field.name, None)
        state.failures.pop(field.name, None)
        state.choices.pop(field.name, None)


def end_gathering(ctx: AgentContext, fields: Iterable[Field]) -> None:
    clear_fields(ctx, (field for field in fields if field.transient))


def dependants(fields: Sequence[Field], names: Iterable[str]) -> list[Field]:
    """The fields that depend on any of `names`, at any remove."""
    reached, found = set(names), []
    while more := [f for f in fields if f.name not in reached and reached & set(f.depends_on)]:
        found += more
        reached.update(field.name for field in more)
    return found
