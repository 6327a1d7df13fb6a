"""What `MODEL_VISIBLE`, `MODEL_WRITERS` and `READONLY` come to for each agent of a project.

A declaration holds in every agent. It also follows its value where that is copied under another
name without an expression: a hidden value stays hidden where it arrives, and a model that may not
write a variable may not write what is copied into it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from fanfold.abl.expressions import nodes
from fanfold.abl.expressions.paths import is_within
from fanfold.abl.program import (
    Agent,
    Delegate,
    DelegateRoute,
    Handoff,
    HandoffRoute,
    ModelAccess,
    Persistent,
    Set,
    Tool,
)
from fanfold.abl.sections.agent import AgentDraft

_GRANTED = "granted_memory"
_TREE = "execution_tree"
# Routes may copy a value into itself, so a deeper part stands for the whole.
_DEEPEST = 4


class _Copy(NamedTuple):
    """The value at `source` in one agent goes to `target` in another. An empty path is all."""

    sender: str
    source: str
    receiver: str
    target: str

    def backwards(self) -> "_Copy":
        return _Copy(self.receiver, self.target, self.sender, self.source)

    def carry(self, path: str) -> str | None:
        """Where the sender's `path` is to be found afterwards, if it is copied."""
        if is_within(self.source, path):
            return self.target
        if not is_within(path, self.source):
            return None
        rest = path[len(self.source) :].removeprefix(".")
        if not self.target:
            return rest
        return f"{self.target}.{rest}" if rest.count(".") < _DEEPEST else self.target


def model_access(
    drafts: Mapping[str, AgentDraft], facts: Mapping[str, Persistent]
) -> dict[str, ModelAccess]:
    """By agent, remote ones included. It is empty for a project that restricts nothing."""
    agents = [draft.agent for draft in drafts.values()]
    declared = [each for agent in agents for each in agent.memory.declarations()]
    hidden = {path for path, item in declared if not item.model_visible}
    sessions = (each for agent in agents for each in agent.memory.session.values())
    read_only = frozenset(_spellings(each.name for each in sessions if each.readonly))
    writers = _declared_writers(agents)
    borrowed = {each for agent in agents for each in _sensitive_recalled(agent, facts)}
    if not (hidden or read_only or writers or borrowed):
        return {}
    names = {*drafts, *(route.target for agent in agents for route in agent.routes)}
    between = [copy for draft in drafts.values() for copy in _between_agents(draft)]
    within = [copy for agent in agents for copy in _within_agent(agent, hidden)]
    everywhere = {(name, path) for name in names for path in _spellings(hidden)}
    unseen = _spread(everywhere | borrowed, [*between, *within])
    barred = defaultdict[str, set[str]](set)
    back = [copy.backwards() for copy in between]
    for path, allowed in writers.items():
        starts = {(name, each) for name in names for each in _spellings([path])}
        for name, paths in _spread(starts, back).items():
            barred[name].update(() if name in allowed else paths)
    return {
        name: ModelAccess(
            hidden=frozenset(unseen[name]),
            barred=frozenset(barred[name]),
            read_only=read_only,
            listed=frozenset(path for path, allowed in writers.items() if name in allowed),
        )
        for name in names
    }


def _declared_writers(agents: Iterable[Agent]) -> dict[str, frozenset[str]]:
    """The agents whose models may write each restricted path. Lists that disagree leave none."""
    writers: dict[str, frozenset[str]] = {}
    for agent in agents:
        for path, item in agent.memory.declarations():
            if item.model_writers is not None:
                listed = frozenset(item.model_writers)
                writers[path] = listed if writers.get(path, listed) == listed else frozenset()
    return writers


def _spellings(paths: Iterable[str]) -> Iterator[str]:
    for path in paths:
        bare = path.removeprefix(f"{_TREE}.")
        for name in (bare, f"{_TREE}.{bare}"):
            yield from (name, f"{_GRANTED}.{name}")


def _sensitive_recalled(agent: Agent, facts: Mapping[str, Persistent]) -> Iterator[tuple[str, str]]:
    """What another agent declares as sensitive, and this one recalls without declaring it."""
    for rule in agent.memory.recall:
        for path in rule.loads(facts):
            if facts[path].sensitive and path not in agent.memory.persistent:
                yield agent.name, path


def _spread(starts: set[tuple[str, str]], copies: Iterable[_Copy]) -> dict[str, set[str]]:
    """By agent, the paths that these agents' paths are copied to, at any remove."""
    sent = defaultdict[str, list[_Copy]](list)
    for copy in copies:
        sent[copy.sender].append(copy)
    reached, waiting = defaultdict[str, set[str]](set), list(starts)
    while waiting:
        agent, path = waiting.pop()
        if path not in reached[agent]:
            reached[agent].add(path)
            waiting += [(copy.receiver, to) for copy in sent[agent] if (to := copy.carry(path))]
    return reached


def _between_agents(draft: AgentDraft) -> Iterator[_Copy]:
    agent, name = draft.agent, draft.agent.name
    for route in agent.routes:
        for lent in route.grants:
            yield _Copy(name, lent.path, route.target, f"{_GRANTED}.{lent.path}")
    for handoff in agent.handoffs:
        yield from _of_handoff(name, handoff)
    for delegate in agent.delegates:
        yield from _of_delegate(name, delegate)
    for transfer in draft.cx.transfers:
        yield from _of_transfer(name, transfer)


def _of_handoff(caller: str, route: HandoffRoute) -> Iterator[_Copy]:
    yield _Copy(caller, "", route.target, "")
    for each in route.sets:
        if isinstance(each.value.tree, nodes.Path):
            yield _Copy(caller, each.value.tree.dotted, route.target, each.path)
    for source, target in route.on_return.map.items() if route.on_return else ():
        yield _Copy(route.target, source, caller, target)


def _of_delegate(caller: str, route: DelegateRoute) -> Iterator[_Copy]:
    for target, source in route.input.items():
        yield _Copy(caller, source, route.target, target)
    for source, target in route.returns.items():
        yield _Copy(route.target, source, caller, f"{route.use_result}.returns.{source}")
        if not route.returns_schema:
            yield _Copy(route.target, source, caller, target)


def _of_transfer(caller: str, transfer: Handoff | Delegate) -> Iterator[_Copy]:
    if isinstance(transfer, Handoff):
        yield _Copy(caller, "", transfer.agent, "")
    for source, target in transfer.map.items():
        yield _Copy(transfer.agent, source.removeprefix("returns."), caller, target)


def _within_agent(agent: Agent, hidden: Iterable[str]) -> Iterator[_Copy]:
    """The other places in which the runtime keeps what goes into a variable."""
    name = agent.name
    for tool in agent.tools.values():
        yield from (_Copy(name, path, name, place) for path, place in _in_result(tool, hidden))
    for route in agent.delegates:
        for source, target in {} if route.returns_schema else route.returns.items():
            for part in ("returns", "responseData"):
                yield _Copy(name, target, name, f"{route.use_result}.{part}.{source}")
    for rule in agent.complete:
        for path in hidden if rule.store else ():
            yield _Copy(name, path, name, f"{rule.store}.{path}")


def _in_result(tool: Tool, hidden: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Variables, each with the part of the tool's result that fills it."""
    for path in hidden:  # a flow's call with no AS spreads its result over the variables
        yield path, f"{tool.name}.{path}"
    for each in tool.on_result:
        if isinstance(each, Set) and isinstance(each.value.tree, nodes.Path):
            name, dot, rest = each.value.tree.dotted.partition(".")
            yield from [(each.path, f"{tool.name}{dot}{rest}")] if name == "result" else []
