"""Where a program copies values, as far as its source shows."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.compiled import Node
from fanfold.abl.expressions.paths import is_within, with_any_item
from fanfold.abl.expressions.sources import computed, copied
from fanfold.abl.program import (
    Agent,
    Call,
    Delegate,
    DelegateRoute,
    Handoff,
    HandoffRoute,
    Set,
    Tool,
    Transform,
    Type,
)
from fanfold.abl.program.parts import parts_of
from fanfold.abl.reading.context import SUPPLIED, root
from fanfold.abl.sections.agent import AgentDraft

_GRANTED = "granted_memory"
_TREE = "execution_tree"
# A value may be copied into itself, so a deeper part stands for the whole.
_DEEPEST = 4

_Finder: TypeAlias = Callable[[Node, str], Iterator[tuple[str, str]]]


class Copy(NamedTuple):
    """The value at `source` in one agent goes to `target` in another. An empty path is all.

    One that is `computed` does not keep its shape. Nothing is followed into a `spared` path.
    """

    sender: str
    source: str
    receiver: str
    target: str
    computed: bool = False
    spared: Collection[str] = ()

    def backwards(self) -> "Copy":
        return Copy(self.receiver, self.target, self.sender, self.source)

    def carry(self, path: str) -> str | None:
        """Where the sender's `path` is to be found afterwards, if it is copied."""
        if is_within(self.source, path):
            return self.target
        if not is_within(path, self.source):
            return None
        rest = path[len(self.source) :].removeprefix(".")
        if not self.target:
            return rest
        whole = self.computed or rest.count(".") >= _DEEPEST
        return self.target if whole else f"{self.target}.{rest}"


def spread(starts: set[tuple[str, str]], copies: Iterable[Copy]) -> dict[str, set[str]]:
    """By agent, the paths that these agents' paths are copied to, at any remove."""
    sent = defaultdict[str, list[Copy]](list)
    for copy in copies:
        sent[copy.sender].append(copy)
    reached, waiting = defaultdict[str, set[str]](set), list(starts)
    while waiting:
        agent, path = waiting.pop()
        if path not in reached[agent]:
            reached[agent].add(path)
            for copy in sent[agent]:
                if (to := copy.carry(path)) and to not in copy.spared:
                    waiting.append((copy.receiver, to))
    return reached


def spellings(paths: Iterable[str]) -> Iterator[str]:
    """The names under which an agent may hold these paths."""
    for path in paths:
        bare = path.removeprefix(f"{_TREE}.")
        for name in (bare, f"{_TREE}.{bare}"):
            yield from (name, f"{_GRANTED}.{name}")


def between_agents(draft: AgentDraft) -> Iterator[Copy]:
    agent, name = draft.agent, draft.agent.name
    for route in agent.routes:
        for lent in route.grants:
            yield Copy(name, lent.path, route.target, f"{_GRANTED}.{lent.path}")
    for handoff in agent.handoffs:
        yield from _of_handoff(name, handoff)
    for delegate in agent.delegates:
        yield from _of_delegate(name, delegate)
    for transfer in draft.cx.transfers:
        yield from _of_transfer(name, transfer)


def _of_handoff(caller: str, route: HandoffRoute) -> Iterator[Copy]:
    yield Copy(caller, "", route.target, "")
    for each in route.sets:
        if isinstance(each.value.tree, nodes.Path):
            yield Copy(caller, each.value.tree.dotted, route.target, each.path)
    for source, target in route.on_return.map.items() if route.on_return else ():
        yield Copy(route.target, source, caller, target)


def _of_delegate(caller: str, route: DelegateRoute) -> Iterator[Copy]:
    for target, source in route.input.items():
        yield Copy(caller, source, route.target, target)
    for source, target in route.returns.items():
        yield Copy(route.target, source, caller, f"{route.use_result}.returns.{source}")
        if not route.returns_schema:
            yield Copy(route.target, source, caller, target)


def _of_transfer(caller: str, transfer: Handoff | Delegate) -> Iterator[Copy]:
    if isinstance(transfer, Handoff):
        yield Copy(caller, "", transfer.agent, "")
    for source, target in transfer.map.items():
        yield Copy(transfer.agent, source.removeprefix("returns."), caller, target)


def kept_by_runtime(agent: Agent, hidden: Collection[str]) -> Iterator[Copy]:
    """The other places in which the runtime keeps what goes into a variable."""
    name = agent.name
    for tool in agent.tools.values():
        for path in hidden:  # a flow's call with no AS spreads its result over the variables
            yield Copy(name, path, name, f"{tool.name}.{path}")
            for place, field in _fields_within(tool.returns, tool.name):
                if field == root(path):
                    yield Copy(name, path, name, f"{place}.{path}")
        yield from (Copy(name, target, name, source) for source, target in _from_result(tool))
    for route in agent.delegates:
        for source, target in {} if route.returns_schema else route.returns.items():
            for part in ("returns", "responseData"):
                yield Copy(name, target, name, f"{route.use_result}.{part}.{source}")
    for rule in agent.complete:
        for path in hidden if rule.store else ():
            yield Copy(name, path, name, f"{rule.store}.{path}")


def _fields_within(type: Type | None, place: str) -> Iterator[tuple[str, str]]:
    """The place and name of each field that the type declares, at any depth."""
    if type is not None:
        for field in type.fields:
            yield place, field.name
            yield from _fields_within(field.type, f"{place}.{field.name}")
        for inner in (type.items, *type.variants):
            yield from _fields_within(inner, place)


def kept_results(agent: Agent) -> Iterator[Copy]:
    """From a tool's result, which goes by the tool's name, to each variable that AS names."""
    for part in parts_of(agent):
        if isinstance(part, Call) and part.store_as is not None:
            yield Copy(agent.name, part.tool, agent.name, part.store_as)


def to_sources(agent: Agent) -> Iterator[Copy]:
    """From each variable back to what fills it, short of a variable that is declared."""
    name, spared = agent.name, {*_declared(agent), *SUPPLIED}
    results = list(kept_results(agent))
    yield from (each.backwards() for each in results)
    kept = {each.target for each in results}
    for source, target in _assignments(agent):
        is_item = source.rpartition(".")[2].isdigit()  # a field of one is hidden in them all
        for each in {source} if is_item else with_any_item(source):
            yield Copy(name, target, name, each, spared=spared - kept)
        for tool in agent.unpacked_tools if root(source) not in agent.tools else ():
            yield Copy(name, source, name, f"{tool}.{source}")


def to_undeclared(agent: Agent) -> Iterator[Copy]:
    """Into the variables that the agent fills and does not declare."""
    name, declared = agent.name, _declared(agent)
    for tool in agent.unpacked_tools:
        spared = {*declared, *agent.tools}
        yield Copy(name, tool, name, "", spared=spared)
        for field in agent.tools[tool].result_names if tool in agent.tools else ():
            yield Copy(name, f"{tool}.{field}", name, field, spared=spared)
    for find in (copied, computed):
        for source, target in _assignments(agent, find):
            if not any(is_within(target, path) for path in declared):
                for each in with_any_item(source):
                    yield Copy(name, each, name, target, computed=find is computed)


def remembered(agent: Agent, readers: Iterable[str], shown: Collection[str]) -> Iterator[Copy]:
    """By its `remember` rules to every agent that may recall them, unless a target is `shown`."""
    for rule in agent.memory.remember:
        for spelt in spellings([rule.target]) if rule.target not in shown else ():
            for find in (copied, computed):
                yield from (
                    Copy(agent.name, each, reader, target, computed=find is computed)
                    for source, target in find(rule.value.tree, spelt)
                    for each in with_any_item(source)
                    for reader in readers
                )


def _declared(agent: Agent) -> set[str]:
    return {*agent.memory.session, *agent.memory.persistent, *agent.fields}


def _assignments(agent: Agent, find: _Finder = copied) -> Iterator[tuple[str, str]]:
    """What its SETs and TRANSFORMs copy, or else compute, from one of its variables to another."""
    for_children = {each for route in agent.handoffs for each in route.sets}
    for part in parts_of(agent):
        if isinstance(part, Set) and part not in for_children:
            yield from find(part.value.tree, part.path)
        elif isinstance(part, Transform):
            yield from _of_transform(part, find)
        elif isinstance(part, Tool):
            yield from _from_result(part, find)


def _from_result(tool: Tool, find: _Finder = copied) -> Iterator[tuple[str, str]]:
    """What `on_result` copies out of the result, which goes by the tool's name."""
    for each in (part for part in tool.on_result if isinstance(part, Set)):
        for source, target in find(each.value.tree, each.path):
            if root(source) == "result":
                yield tool.name + source.removeprefix("result"), target


def _of_transform(how: Transform, find: _Finder) -> Iterator[tuple[str, str]]:
    if find is computed:
        yield from computed(how.source.tree, how.into)
    for listed, into in copied(how.source.tree, how.into):
        if not how.map and find is copied:
            yield listed, into
        for key, value in how.map.items():
            for source, target in find(value.tree, f"{into}.{key}"):
                of_item = root(source) == how.item
                yield listed + source.removeprefix(how.item) if of_item else source, target
