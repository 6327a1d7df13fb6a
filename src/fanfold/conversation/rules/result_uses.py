"""What agents do with a call's result or other variables, as far as their source shows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import MESSAGE_NAMES, Condition, Expression, Node
from fanfold.abl.expressions.templates import Insert, Text
from fanfold.abl.program import (
    Agent,
    Call,
    Delegate,
    DelegateRoute,
    Handoff,
    HandoffRoute,
    Program,
    Set,
    Tool,
    Transform,
)
from fanfold.abl.program.parts import parts_of
from fanfold.conversation.context import AgentContext
from fanfold.tools.tool import PRESUMED

_KNOWN = (*PRESUMED, "error")
_SET_BY_THE_RUNTIME = ("intent", *MESSAGE_NAMES, *_KNOWN)


@dataclass(frozen=True)
class UnknownValues:
    """The `paths` of an agent that rest on a result, of which only `_KNOWN` fields are known.

    The `holders` among them hold the whole result.
    """

    agent: Agent
    paths: frozenset[str]
    holders: frozenset[str]

    @classmethod
    def of_call(cls, ctx: AgentContext, tool: Tool, action: Call | None) -> "UnknownValues":
        """A call with no `action` is a model's."""
        name = action and action.store_as
        holders = frozenset({name or tool.name, *(["result"] if tool.on_result else ())})
        spread = _spread(ctx, tool) if action and not name else set()
        return cls(ctx.agent, holders | spread, holders)._with_derived()

    def reached(self, agents: Mapping[str, Agent]) -> list["UnknownValues"]:
        """Return this, and the same for each agent that is given any of it, at any remove."""
        found = [self]
        for each in found:
            given = (one for other in agents.values() for one in each._given_to(other))
            found += [one for one in dict.fromkeys(given) if one.paths and one not in found]
        return found

    def _given_to(self, other: Agent) -> Iterator["UnknownValues"]:
        """By a return, as a delegate's input, or with the variables that a handoff passes on."""
        yield self._renamed(other, returns_from(other, self.agent.name))
        for route in self.agent.delegates:
            if route.target == other.name:
                yield self._renamed(other, [(path, name) for name, path in route.input.items()])
        if other.name in _handoff_targets(self.agent):
            own = _results_in(other)
            yield UnknownValues(other, self.paths - own, self.holders - own)._with_derived()

    def _renamed(self, other: Agent, pairs: Sequence[tuple[str, str]]) -> "UnknownValues":
        paths = frozenset(to for name, to in pairs if self._is_read([name]))
        holders = frozenset(to for name, to in pairs if name in self.holders)
        return UnknownValues(other, paths, holders)._with_derived()

    @property
    def is_tested(self) -> bool:
        return self._is_read(
            path
            for part in parts_of(self.agent)
            if isinstance(part, Condition | Expression)
            for path in self._tested(part.tree, isinstance(part, Condition))
        )

    def _tested(self, node: Node, in_test: bool) -> Iterator[str]:
        """The paths that a choice or a computed value rests on, and not those only quoted."""
        children = list(node.children())
        match node, children:
            case nodes.Path() as path, _ if in_test:
                yield path.dotted
            case nodes.IsSet(), [nodes.Path() as path] if path.dotted in self.holders:
                return
        for child in children:
            quoted = isinstance(node, Text | Insert) or isinstance(child, Text)
            yield from self._tested(child, in_test or not quoted)

    def _with_derived(self) -> "UnknownValues":
        """With the paths that are set from its own, at any remove."""
        parts = list(parts_of(self.agent))
        sources = [
            *((part.path, part.value.paths) for part in parts if isinstance(part, Set)),
            *((part.into, part.source.paths) for part in parts if isinstance(part, Transform)),
        ]
        found = self
        while more := {to for to, paths in sources if found._is_read(paths)} - found.paths:
            found = UnknownValues(self.agent, found.paths | more, self.holders)
        return found

    def _is_read(self, paths: Iterable[str]) -> bool:
        known = {f"{holder}.{name}" for holder in self.holders for name in _KNOWN}
        return any(
            path.startswith((f"{each}.", f"{each}[")) or path == each
            for path in paths
            if path not in known
            for each in self.paths
        )


def _spread(ctx: AgentContext, tool: Tool) -> set[str]:
    """With no AS, a result's fields become variables. Undeclared, they may replace any value."""
    if tool.returns and tool.returns.kind not in ("object", "union"):
        return set()
    if tool.returns and tool.returns.fields:
        return {each.name for each in tool.returns.fields}.difference(_KNOWN)
    read = (part for part in parts_of(ctx.agent) if isinstance(part, Condition | Expression))
    callers = [ctx.services.program.agents[name] for name in ctx.site.chain[-1:]]
    paths = [
        *(path for part in read for path in part.paths),
        *(name for caller in callers for name, _ in returns_from(caller, ctx.agent.name)),
    ]
    names = {path.partition(".")[0] for path in paths}
    return names.difference(_results_in(ctx.agent), ctx.agent.fields, ctx.host, _SET_BY_THE_RUNTIME)


def _results_in(agent: Agent) -> set[str]:
    return {part.store_as or part.tool for part in parts_of(agent) if isinstance(part, Call)}


def returns_from(caller: Agent, child: str) -> list[tuple[str, str]]:
    """Pair each of the child's paths that comes back with a caller's path that then holds it."""
    pairs: list[tuple[str, str]] = []
    for part in parts_of(caller):
        if isinstance(part, DelegateRoute) and part.target == child:
            pairs += part.returns.items()
            pairs += [(name, f"{part.use_result}.returns.{name}") for name in part.returns]
        elif isinstance(part, HandoffRoute) and part.target == child and part.on_return:
            pairs += part.on_return.map.items()
        elif isinstance(part, Delegate | Handoff) and part.agent == child:
            pairs += [(name.removeprefix("returns."), to) for name, to in part.map.items()]
    return pairs


def tests_answer_of(caller: Agent, child: str) -> bool:
    """Whether the caller goes by what that delegate says."""
    names = {each.use_result for each in caller.delegates if each.target == child}
    return UnknownValues(caller, frozenset(names), frozenset())._with_derived().is_tested


def names_read(program: Program) -> frozenset[str]:
    """The variables that any flow can go by: in an expression, as a field, or as an argument."""
    paths: list[str] = []
    for part in parts_of(program.agents):
        if isinstance(part, Condition | Expression):
            paths += part.paths
        elif isinstance(part, Tool):
            paths += part.parameter_names
        elif isinstance(part, Agent):
            paths += part.fields
        elif isinstance(part, DelegateRoute):
            paths += part.input.values()
    return frozenset(path.partition(".")[0] for path in paths)


def _handoff_targets(agent: Agent) -> set[str]:
    named = {part.agent for part in parts_of(agent) if isinstance(part, Handoff)}
    return named | {route.target for route in agent.handoffs}
