"""What `MODEL_VISIBLE`, `MODEL_WRITERS` and `READONLY` come to for each agent of a project.

A declaration holds in every agent. It also follows its value where that is copied under another
name: a hidden value stays hidden where it arrives, and a model that may not write a variable may
not write what is copied into it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from fanfold.abl import copies
from fanfold.abl.copies import Copy, spellings, spread
from fanfold.abl.expressions.paths import is_within
from fanfold.abl.program import Agent, ModelAccess, Persistent
from fanfold.abl.sections.agent import AgentDraft


def model_access(
    drafts: Mapping[str, AgentDraft], facts: Mapping[str, Persistent]
) -> dict[str, ModelAccess]:
    """By agent, remote ones included. It is empty for a project that restricts nothing."""
    agents = [draft.agent for draft in drafts.values()]
    declared = [each for agent in agents for each in agent.memory.declarations()]
    hidden = {path for path, item in declared if item.model_visible is False}
    sessions = (each for agent in agents for each in agent.memory.session.values())
    read_only = frozenset(spellings(each.name for each in sessions if each.readonly))
    writers = _declared_writers(agents)
    borrowed = {each for agent in agents for each in _sensitive_recalled(agent, facts)}
    if not (hidden or read_only or writers or borrowed):
        return {}
    names = {*drafts, *(route.target for agent in agents for route in agent.routes)}
    between = [copy for draft in drafts.values() for copy in copies.between_agents(draft)]
    everywhere = {(name, path) for name in names for path in spellings(hidden)}
    unseen = _unseen(agents, names, hidden, everywhere | borrowed, between)
    barred = defaultdict[str, set[str]](set)
    back = [copy.backwards() for copy in between]
    for path, allowed in writers.items():
        starts = {(name, each) for name in names for each in spellings([path])}
        for name, paths in spread(starts, back).items():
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


def _unseen(
    agents: Sequence[Agent],
    names: Collection[str],
    hidden: Collection[str],
    starts: set[tuple[str, str]],
    between: Sequence[Copy],
) -> dict[str, set[str]]:
    """By agent, the hidden paths with all that they are filled from and copied to.

    Sources are found before copies are, or else all that shares a variable with a hidden value
    at some time would be hidden.
    """
    stored = (item for agent in agents for item in agent.memory.persistent.values())
    shown = {item.path for item in stored if item.model_visible}
    always, results, back, onward = list(between), list[Copy](), list[Copy](), list[Copy]()
    for agent in agents:
        always += copies.kept_by_runtime(agent, hidden)
        kept = copies.kept_results(agent)
        results += (each for each in kept if not any(is_within(each.target, p) for p in hidden))
        back += copies.to_sources(agent)
        onward += [*copies.to_undeclared(agent), *copies.remembered(agent, names, shown)]
    for stage in (results, back, onward):
        reached = spread(starts, [*always, *stage])
        starts = {(name, path) for name, paths in reached.items() for path in paths}
    return reached


def _declared_writers(agents: Iterable[Agent]) -> dict[str, frozenset[str]]:
    """The agents whose models may write each restricted path. Lists that disagree leave none."""
    writers: dict[str, frozenset[str]] = {}
    for agent in agents:
        for path, item in agent.memory.declarations():
            if item.model_writers is not None:
                listed = frozenset(item.model_writers)
                writers[path] = listed if writers.get(path, listed) == listed else frozenset()
    return writers


def _sensitive_recalled(agent: Agent, facts: Mapping[str, Persistent]) -> Iterator[tuple[str, str]]:
    """What another agent declares as sensitive, and this one recalls without declaring it."""
    for rule in agent.memory.recall:
        for path in rule.loads(facts):
            if facts[path].sensitive and path not in agent.memory.persistent:
                yield agent.name, path
