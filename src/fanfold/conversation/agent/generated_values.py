"""Values made from the clock or a new id, which differ at each try of the same request."""

from collections.abc import Mapping
from typing import Any

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import Expression
from fanfold.abl.expressions.values import get_path
from fanfold.abl.program import Call, Set, Tool
from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.progress import Generated, StalledCall
from fanfold.engine.codec import digest

_FUNCTIONS = frozenset({"NOW", "UNIQUE_ID"})
_MESSAGE = frozenset({"input", "turn_input"})


def origin_of(ctx: AgentContext, value: Expression, variables: Mapping[str, Any]) -> str | None:
    """A digest of all else that a generated value is made of. None for any other value."""
    generated = _calls_a_generator(value)
    if not (generated or ctx.thread.progress.generated):
        return None
    origins = [_origin_at(ctx, path, variables) for path in value.paths]
    if not (generated or any(origins)):
        return None
    read = zip(origins, value.paths, strict=True)
    return digest([value.source, [origin or get_path(variables, path) for origin, path in read]])


def note_set(ctx: AgentContext, action: Set, value: Any, origin: str | None) -> None:
    known = ctx.thread.progress.generated
    if origin is None:
        known.pop(action.path, None)
    else:
        known[action.path] = Generated(value=digest(value), origin=origin)


def stable_arguments(
    ctx: AgentContext, tool: Tool, action: Call, variables: Mapping[str, Any], stalled: StalledCall
) -> dict[str, str]:
    """The origin of each generated argument, by which a call is known again."""
    origins = {name: _origin_at(ctx, name, variables) for name in tool.parameter_names}
    origins |= {name: origin_of(ctx, each, variables) for name, each in action.arguments.items()}
    origins |= {name: stalled.origins.get(name) for name in stalled.arguments}
    return {name: origin for name, origin in origins.items() if origin is not None}


def for_next_try(
    action: Call, arguments: Mapping[str, Any], stable: Mapping[str, str]
) -> StalledCall:
    """The arguments that another turn would give other values, though no variable had changed."""
    passing = [
        name
        for name, each in action.arguments.items()
        if _calls_a_generator(each)
        or any(path.partition(".")[0] in _MESSAGE for path in each.paths)
    ]
    return StalledCall(
        arguments={name: arguments.get(name) for name in passing},
        origins={name: stable[name] for name in passing if name in stable},
    )


def _origin_at(ctx: AgentContext, path: str, variables: Mapping[str, Any]) -> str | None:
    known = ctx.thread.progress.generated.get(path)
    return known.origin if known and known.value == digest(get_path(variables, path)) else None


def _calls_a_generator(value: Expression) -> bool:
    return any(
        isinstance(node, nodes.Call) and node.name.removeprefix("abl.").upper() in _FUNCTIONS
        for node in nodes.walk(value.tree)
    )
