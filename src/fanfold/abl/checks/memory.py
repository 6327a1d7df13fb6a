"""MEMORY across a project: its stored facts, its rules, and who may write."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from fanfold.abl.expressions.paths import overlaps
from fanfold.abl.program import Agent, Persistent, Recall
from fanfold.abl.sections.agent import AgentDraft


def stored_facts(agents: Iterable[Agent]) -> dict[str, Persistent]:
    """Every path that is declared, remembered or recalled, as an agent that does not declare it
    gets it: in its first declaration's scope, with the shortest TTL, and sensitive if any says so.
    """
    memories = [agent.memory for agent in agents]
    facts: dict[str, Persistent] = {}
    for item in (item for memory in memories for item in memory.persistent.values()):
        first = facts.setdefault(item.path, Persistent(path=item.path, scope=item.scope))
        ttl = min(filter(None, (first.ttl, item.ttl)), default=None)
        facts[item.path] = replace(first, ttl=ttl, sensitive=first.sensitive or item.sensitive)
    for memory in memories:
        recalled = (path for rule in memory.recall for path in rule.paths)
        for path in (*(rule.target for rule in memory.remember), *recalled):
            in_tree = path.startswith("execution_tree.")
            implied = Persistent(path=path, scope="execution_tree" if in_tree else "user")
            facts.setdefault(path, implied)
    return facts


def check_memory(
    draft: AgentDraft,
    drafts: Mapping[str, AgentDraft],
    facts: Mapping[str, Persistent],
    *,
    whole: bool,
) -> None:
    """Agents' names are checked only if the project is `whole`."""
    _check_remember(draft)
    for rule in draft.agent.memory.recall:
        _check_recall(draft, rule, facts, whole=whole)
    _check_writers(draft, drafts, whole=whole)


def _check_remember(draft: AgentDraft) -> None:
    declared = draft.agent.memory.persistent
    for rule in draft.agent.memory.remember:
        target, item = rule.target, declared.get(rule.target)
        if item is None and (other := next((p for p in declared if overlaps(target, [p])), None)):
            message = f"`{target}` overlaps `{other}`, which is stored as one value"
            help = f"store to `{other}`, or declare `{target}` in its place"
        elif item is not None and item.access == "read":
            message = f"`{target}` cannot be stored to, as its ACCESS is `read`"
            help = "give it `ACCESS: readwrite`, or store to another path"
        elif item is not None and rule.append and not _may_be_a_list(item):
            message = f"`{target}` cannot be appended to, as its TYPE is `{item.type}`"
            help = "give it `TYPE: array`"
        else:
            continue
        draft.cx.report("FF_INVALID_VALUE", rule.at, message, help)


def _may_be_a_list(item: Persistent) -> bool:
    return (item.type or "").lower() not in ("string", "number", "boolean", "date", "object")


def _check_recall(
    draft: AgentDraft, rule: Recall, facts: Mapping[str, Persistent], *, whole: bool
) -> None:
    agent, cx = draft.agent, draft.cx
    for path in rule.paths:
        if (item := agent.memory.persistent.get(path)) and item.access == "write":
            message = f"`{path}` cannot be recalled, as its ACCESS is `write`"
            cx.report("FF_INVALID_VALUE", rule.at, message, "give it `ACCESS: readwrite`")
    kind, *rest = rule.on.split(":")
    name = rest[-1] if kind == "step" else rest[0]
    known = _names(draft, kind)
    steps = agent.flow.steps.values() if agent.flow else ()
    if kind != "session" and name not in known and not (name == "*" and known):
        why = f"the agent meets no {kind}" + ("" if name == "*" else f" `{name}`")
        help = cx.suggest(name, known) or "correct the event, or remove the rule"
    elif whole and rule.domain and not rule.loads(facts):
        why = f"no path of the project has `{rule.domain}` in it"
        help = f"name its paths like `user.{rule.domain}.seat`"
    elif rule.paths or rule.domain:
        return
    elif rule.on == "session:end" or (steps and not any(step.reasoning for step in steps)):
        why, help = "no model reads its INSTRUCTION afterwards", "remove the rule"
    else:
        return
    cx.report("FF_IDLE_RECALL", rule.at, f"this `recall` rule does nothing: {why}", help)


def _names(draft: AgentDraft, kind: str) -> Collection[str]:
    """What an event of this kind can name in the agent."""
    agent = draft.agent
    match kind:
        case "agent":
            called = (each.agent for each in draft.cx.transfers)
            return {agent.name, *called, *(route.target for route in agent.routes)}
        case "tool":
            return agent.tools
        case "entity":
            return {*agent.fields, *(each.entity for each in agent.fields.values() if each.entity)}
    return agent.flow.steps if agent.flow else ()


def _check_writers(draft: AgentDraft, drafts: Mapping[str, AgentDraft], *, whole: bool) -> None:
    cx = draft.cx
    for path, item in draft.agent.memory.declarations():
        if item.model_writers is None:
            continue
        for name, at in item.model_writers.items():
            if whole and name not in drafts:
                help = cx.suggest(name, drafts) or "name an agent of this project"
                message = f"`MODEL_WRITERS` names an unknown agent, `{name}`"
                cx.report("SESSION_MODEL_WRITER_UNKNOWN", at, message, help)
        disagreeing = (
            other.agent.name
            for other in drafts.values()
            for its_path, its in other.agent.memory.declarations()
            if its_path == path and its.model_writers is not None
            if its.model_writers.keys() != item.model_writers.keys()
        )
        if item.model_writers and (first := next(disagreeing, None)):
            message = f"`{first}` lists other writers of `{path}`, so no model may write it"
            at = next(iter(item.model_writers.values()))
            cx.report("FF_MODEL_WRITERS_DISAGREE", at, message, "give both the same list")
