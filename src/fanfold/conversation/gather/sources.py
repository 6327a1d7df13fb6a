"""Noting where values come from, for the fields whose `satisfied_by` asks."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from fanfold.abl.expressions.compiled import MESSAGE_NAMES, Value
from fanfold.abl.expressions.values import Json, get_path, has_value, set_path, to_text
from fanfold.abl.program import Field, ValueSource
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.answers import bare_value
from fanfold.conversation.gather.mentions import Mentions
from fanfold.conversation.gather.values import Invalid, leaves, read_item
from fanfold.conversation.provenance import UNKNOWN, note_origin, origin_of
from fanfold.conversation.state.thread import Thread

_LONGEST_COMPARED = 200


def note_source(ctx: AgentContext, paths: Iterable[str], source: ValueSource) -> None:
    """Call it straight after the write, before anything reads the variables."""
    for path in paths:
        note_origin(ctx.services.program, ctx.thread, path, [source])


def assign_value(ctx: AgentContext, path: str, value: Value, /, **names: Json) -> None:
    """Write what an expression gives. It has the sources of all that it reads."""
    result, sources = value.evaluate(ctx.env(**names)), sources_read(ctx, value, names)
    set_path(ctx.thread.variables, path, result)
    note_origin(ctx.services.program, ctx.thread, path, sources)


def sources_read(ctx: AgentContext, value: Value, bound: Collection[str] = ()) -> frozenset[str]:
    """An expression that reads nothing is the system's."""
    if not ctx.services.program.limits_sources:
        return UNKNOWN
    read = (_sources_at(ctx, path, bound) for path in value.paths)
    return frozenset[str]().union(*read) or frozenset({"system"})


def pass_down(ctx: AgentContext, child: Thread, paths: Mapping[str, str]) -> None:
    """Give a child the origin of each value that it has from the caller's path for it."""
    program = ctx.services.program
    for name, path in paths.items() if program.limits_sources else ():
        value = get_path(child.variables, name)
        copied = has_value(value) and value == get_path(ctx.env().variables, path)
        if copied and (sources := _sources_at(ctx, path)) != UNKNOWN:
            note_origin(program, child, name, sources)


def pass_up(ctx: AgentContext, child: Thread, names: Mapping[str, str]) -> None:
    """Take over the origin of each value that a child's path has given the variable so named."""
    program = ctx.services.program
    for path, name in names.items() if program.limits_sources else ():
        value = get_path(ctx.thread.variables, name)
        if has_value(value) and value == get_path(child.variables, path):
            sources = origin_of(program.agents.get(child.agent), child, path)
            note_origin(program, ctx.thread, name, sources)


def is_stated(field: Field, value: Json, mentions: Mentions) -> bool:
    """Whether the text holds every part of the value, as it is or in words that mean it."""
    text, locale, meant = mentions.text.source, mentions.locale, []
    spotted = (mention.value for mention in mentions.of(field, asked=True))
    sums = (each.size for each in mentions.quantities) if field.conversion else ()
    for raw in leaves([*spotted, *sums, bare_value(field, text, locale), text]):
        with suppress(Invalid):
            meant.append(read_item(field, raw, locale))
    return all(each in meant or is_written(each, text) for each in leaves(value))


def is_written(value: Json, text: str) -> bool:
    """Whether the text holds the value, whatever its case, spacing and punctuation."""
    if len(written := to_text(value)) > _LONGEST_COMPARED:
        return written.casefold() in text.casefold()
    letters = [re.escape(each) for each in written if each.isalnum()]
    pattern = r"(?<![^\W_])" + r"[\W_]{0,2}".join(letters) + r"(?![^\W_])"
    return bool(letters) and re.search(pattern, text, re.IGNORECASE) is not None


def _sources_at(ctx: AgentContext, path: str, bound: Collection[str] = ()) -> frozenset[str]:
    root = path.partition(".")[0]
    if root in bound:
        return frozenset({"authoritative_tool"}) if root == "result" else UNKNOWN
    if root in MESSAGE_NAMES:  # a child's message may be a model's wording of the customer's
        spoken = to_text(ctx.env().variables[root]) in ctx.turn_input
        return frozenset({"user_input"}) if spoken else UNKNOWN
    if not has_value(value := get_path(ctx.env().variables, path)):
        return frozenset()
    if get_path(ctx.host, path) == value:
        return frozenset({"system"})
    return origin_of(ctx.agent, ctx.thread, path) if root != "intent" else UNKNOWN
