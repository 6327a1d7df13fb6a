"""A call that an operator has settled as done, without the result that the agent branches on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import MESSAGE_NAMES, Condition, Expression, Node
from fanfold.abl.expressions.templates import Insert, Text
from fanfold.abl.program import Call, Set, Transform
from fanfold.conversation.agent.confirmation import action_names
from fanfold.conversation.agent.tool_calls import Invocation
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.state.outcomes import Completed
from fanfold.tools.tool import PRESUMED

_KNOWN = (*PRESUMED, "error")
_SET_BY_THE_RUNTIME = ("intent", *MESSAGE_NAMES, *_KNOWN)


def end_if_undecidable(ctx: AgentContext, call: Call, made: Invocation) -> Transition:
    """Say that it is done, and take no branch: an ELSE could deny that, or do it again."""
    taken_over = ctx.scope.side_effects.taken_over
    if made.value != PRESUMED or all(each.key != made.key for each in taken_over()):
        return None
    parts = list(_parts_of(ctx.agent))
    holders = {call.store_as or call.tool, *(["result"] if made.tool.on_result else ())}
    unknown = _with_derived(holders | _spread(ctx, call, made, parts), holders, parts)
    tested = {
        path
        for part in parts
        if isinstance(part, Condition | Expression)
        for path in _tested(part.tree, holders, isinstance(part, Condition))
    }
    if not _reads_unknown(tested, unknown, holders):
        return None
    ctx.trace("flow_result_unknown", tool=call.tool)
    ctx.say(ctx.line("tool_confirmation_done", **action_names(ctx, call.tool)))
    return Completed()


def _tested(node: Node, holders: set[str], in_test: bool) -> Iterator[str]:
    """The paths that a choice or a computed value rests on, and not those that are only quoted.

    Of the whole result, it is known only that there is one.
    """
    children = list(node.children())
    match node, children:
        case nodes.Path() as path, _ if in_test:
            yield path.dotted
        case nodes.IsSet(), [nodes.Path() as path] if path.dotted in holders:
            return
    for child in children:
        quoted = isinstance(node, Text | Insert) or isinstance(child, Text)
        yield from _tested(child, holders, in_test or not quoted)


def _spread(ctx: AgentContext, call: Call, made: Invocation, parts: Sequence[Any]) -> set[str]:
    """With no AS, a result's fields become variables. Undeclared, they may replace any value."""
    returns = made.tool.returns
    if call.store_as is not None or (returns and returns.kind not in ("object", "union")):
        return set()
    if returns and returns.fields:
        return {each.name for each in returns.fields}.difference(_KNOWN)
    paths = (
        path for part in parts if isinstance(part, Condition | Expression) for path in part.paths
    )
    results = (part.store_as or part.tool for part in parts if isinstance(part, Call))
    names = {path.partition(".")[0] for path in paths}
    return names.difference(results, ctx.agent.fields, ctx.host, _SET_BY_THE_RUNTIME)


def _with_derived(unknown: set[str], holders: set[str], parts: Sequence[Any]) -> set[str]:
    """These paths, and those that are set from them at any remove."""
    sources = [
        *((part.path, part.value.paths) for part in parts if isinstance(part, Set)),
        *((part.into, part.source.paths) for part in parts if isinstance(part, Transform)),
    ]
    while (
        more := {to for to, paths in sources if _reads_unknown(paths, unknown, holders)} - unknown
    ):
        unknown = unknown | more
    return unknown


def _reads_unknown(paths: Iterable[str], unknown: set[str], holders: set[str]) -> bool:
    known = {f"{holder}.{name}" for holder in holders for name in _KNOWN}
    return any(
        path.startswith((f"{each}.", f"{each}[")) or path == each
        for path in paths
        if path not in known
        for each in unknown
    )


def _parts_of(part: Any) -> Iterator[Any]:
    if isinstance(part, Condition | Expression):
        yield part
    elif is_dataclass(part):
        yield part
        yield from _parts_of([getattr(part, each.name) for each in fields(part)])
    elif isinstance(part, Mapping | tuple | list):
        for each in part.values() if isinstance(part, Mapping) else part:
            yield from _parts_of(each)
