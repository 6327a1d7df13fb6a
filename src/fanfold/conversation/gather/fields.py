"""What a field's declaration says, and which fields are active, filled, missing or awaited."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from fanfold.abl.expressions.compiled import FAULTS, Condition
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.values import Json, clear_path, get_path, has_value, member
from fanfold.abl.program import Agent, Conversion, Field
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
ORIGINAL = "_original"
"""Under it, a field that is converted has the number in its own unit."""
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
    """Return a field's name as words: `order_id` is "order id"."""
    return _WORD_BREAK.sub(" ", field.name).strip().lower()


def takes_answers(agent: Agent, name: str) -> bool:
    """Whether the field's `satisfied_by`, if it has one, lets the customer fill it."""
    return "user_input" in agent.satisfied_by.get(name, ["user_input"])


def conversion_of(ctx: AgentContext, field: Field) -> Conversion | None:
    """The current step's, or else that which the agent has for the field."""
    own = (each for each in (ctx.step.gather if ctx.step else ()) if each.name == field.name)
    return next((each.conversion for each in own), ctx.agent.conversions.get(field.name))


def lookup_of(ctx: AgentContext, field: Field) -> str | None:
    """The name of its table, which likewise holds wherever the value is given."""
    return next(filter(None, (each.lookup for each in _declarations(ctx, field.name))), None)


def _declarations(ctx: AgentContext, name: str) -> list[Field]:
    """The current step's field of this name, or else all that the agent has."""
    own = [field for field in (ctx.step.gather if ctx.step else ()) if field.name == name]
    return own or [field for field in ctx.agent.all_fields if field.name == name]


def value_of(ctx: AgentContext, field: Field) -> Json:
    """The field's value, or None. What the host has said of the session counts as one.

    Half a range is none while a rule waits for its other end.
    """
    ctx.enforce_sources()
    value = get_path(ctx.env().variables, field.name) if field.name in ctx.host else None
    if value is None:
        value = get_path(ctx.thread.variables, field.name)
    return value if has_value(value) and not awaited_end(ctx, field) else None


def awaited_end(ctx: AgentContext, field: Field) -> str | None:
    """The end, `low` or `high`, that a range lacks and that the work cannot complete without."""
    value = get_path(ctx.thread.variables, field.name) if field.range else None
    lacking = [end for end in ("low", "high") if member(value, end) is None]
    if len(lacking) != 1:
        return None
    rules = [rule.when for rule in ctx.agent.complete]
    rules += filter(None, (ctx.step.complete_when, ctx.step.exit_when) if ctx.step else ())
    path, env = f"{field.name}.{lacking[0]}", ctx.env()
    needed = any(
        path in rule.paths and not _could_be(True, rule, env, set(rule.unset(env)) - {path})
        for rule in rules
    )
    return lacking[0] if needed and not any(rule.holds(env) for rule in rules) else None


def _could_be(wanted: bool, condition: Condition, env: Env, unset: Iterable[str]) -> bool:
    try:
        return condition.tree.could_be(wanted, env, frozenset(unset))
    except FAULTS:
        return True


def is_locked(ctx: AgentContext, field: Field) -> bool:
    """Whether its value comes from the host or another trusted source, and so may not change."""
    variable = ctx.agent.memory.session.get(field.name)
    trusted = (
        field.name in ctx.host
        or field.name in ctx.thread.locked
        or (variable and variable.readonly)
        or not takes_answers(ctx.agent, field.name)
    )
    return bool(trusted) and value_of(ctx, field) is not None


def active(ctx: AgentContext, fields: Iterable[Field]) -> list[Field]:
    if not (fields := list(fields)):
        return []
    env = ctx.env()

    def is_active(field: Field) -> bool:
        needs = field.depends_on if field.progressive else ()
        if not all(has_value(get_path(env.variables, name)) for name in needs):
            return False
        when = field.active_when
        return when is None or (when.holds(env) and not _awaits_others(ctx, field, when, env))

    return [field for field in fields if is_active(field)]


def _awaits_others(ctx: AgentContext, field: Field, when: Condition, env: Env) -> bool:
    """Whether its condition reads a field of its block that has no value yet.

    One that may never be asked holds it back only if a value could make the condition false, and
    its absence is not what is tested.
    """
    empty = [name for name in field.waits_for if not has_value(get_path(env.variables, name))]
    others = [_declarations(ctx, name)[0] for name in empty]
    if any(_is_asked(each) and not (each.active_when or each.progressive) for each in others):
        return True
    unset = [path for path in when.paths if any(f"{path}.".startswith(f"{n}.") for n in empty)]
    return _could_be(False, when, env, set(unset) - when.may_be_unset)


def _is_asked(field: Field) -> bool:
    return field.required and field.default is None and not field.extract_only


def missing(ctx: AgentContext, fields: Iterable[Field]) -> list[Field]:
    """The fields that gathering waits for, in order. One that is never asked is not among them."""
    state = ctx.thread.progress.gather
    return [
        field
        for field in active(ctx, fields)
        if value_of(ctx, field) is None
        and (field.name in state.inferred or field.name in state.suggested or _is_asked(field))
    ]


def awaited(ctx: AgentContext) -> list[Field]:
    """The fields that the thread last asked for."""
    fields = ctx.agent.fields
    return [fields[name] for name in ctx.thread.progress.gather.asked if name in fields]


def clear_fields(ctx: AgentContext, fields: Iterable[Field]) -> None:
    state = ctx.thread.progress.gather
    for field in fields:
        clear_path(ctx.thread.variables, field.name)
        clear_path(ctx.thread.variables, f"{ORIGINAL}.{field.name}")
        state.inferred.pop(field.name, None)
        state.suggested.pop(field.name, None)
        state.accepted.pop(field.name, None)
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
