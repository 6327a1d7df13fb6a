"""An agent's role, routes and strategy, taken together."""

from itertools import pairwise

from fanfold.abl.program import Agent
from fanfold.abl.reading.context import Context, root
from fanfold.abl.sections.agent import AgentDraft

_FANNING = ("parallel", "graph")
_IDLE_IN_BRANCH = ("returns", "use_result", "timeout", "on_failure")
_BEST_SECOND_MATCH = 0.88


def check_routing(draft: AgentDraft) -> None:
    for check in (_role, _strategy, _order, _categories, _grants, _escalations):
        check(draft)


def _may_fan_out(agent: Agent) -> bool:
    return agent.supervisor and agent.role in (None, "orchestrator")


def fans_out(agent: Agent, cx: Context) -> bool:
    own, project = agent.multi_intent, cx.options.multi_intent
    enabled = project.enabled if own.enabled is None else own.enabled
    strategy = own.strategy or project.strategy
    return enabled is not False and strategy in _FANNING and _may_fan_out(agent)


def _role(draft: AgentDraft) -> None:
    agent, cx, lines = draft
    if agent.role is None:
        return
    at = lines["role"].value_at
    if agent.role == "assistant" and agent.supervisor:
        message, help = "a supervisor cannot be an `assistant`", "write `orchestrator` or `router`"
        cx.report("AGENT_EXECUTION_ROLE_CONFLICT", at, message, help)
    if agent.role == "router" and not agent.handoffs:
        message = "a `router` only hands off, and this one has no handoff"
        cx.report("AGENT_ROUTER_REQUIRES_HANDOFF", at, message, "add a HANDOFF entry")
    if agent.role != "orchestrator" and agent.delegates:
        message = f"an agent with the role `{agent.role}` cannot delegate"
        cx.report("AGENT_RETURNED_WORK_REQUIRES_ORCHESTRATOR", at, message, "write `orchestrator`")


def _strategy(draft: AgentDraft) -> None:
    agent, cx, lines = draft
    own = agent.multi_intent
    if own.strategy in _FANNING and not _may_fan_out(agent):
        message = f"requests run one at a time here, in spite of `{own.strategy}`"
        help = "only a SUPERVISOR with the role `orchestrator`, or none, fans out"
        cx.report("FF_CANNOT_FAN_OUT", lines["strategy"].value_at, message, help)
    if agent.flow and (own.confidence_threshold or 0) > _BEST_SECOND_MATCH:
        message = "no second ON_INPUT match is rated this high, so the flow finds one request only"
        at = lines["confidence_threshold"].value_at
        cx.report("FF_FLOW_THRESHOLD", at, message, f"lower it to {_BEST_SECOND_MATCH} or less")
    for route in agent.delegates if fans_out(agent, cx) else ():
        if idle := [key.upper() for key in _IDLE_IN_BRANCH if key in cx.routes[route].lines]:
            message = f"in a parallel branch this entry's {', '.join(idle)} will not apply"
            help = "nothing to do: each applies when the delegate is called alone or in sequence"
            cx.report("FF_IDLE_IN_BRANCH", route.at, message, help)


def _order(draft: AgentDraft) -> None:
    agent, cx, _ = draft
    ranked = [cx.routes[route] for route in agent.routes if "priority" in cx.routes[route]]
    for earlier, later in pairwise(ranked):
        if later["priority"] < earlier["priority"]:
            message = f"PRIORITY is ignored: `{earlier['target']}` is tried first, as written"
            at = later.lines["priority"].at
            cx.report("FF_PRIORITY_IGNORED", at, message, "put the routes in the order to try")


def _categories(draft: AgentDraft) -> None:
    agent, cx, _ = draft
    declared = {intent.name for intent in agent.intents}
    for condition, line, _ in cx.conditions if declared else ():
        for name in condition.categories:
            if name not in declared:
                help = cx.suggest(name, declared) or "add it under INTENTS"
                if name == "escalation":  # the built-in one, and so no slip for another
                    help = 'add `escalation: "Talking to a person"` under INTENTS'
                message = f"`{name}` is not among this agent's INTENTS"
                cx.report("UNDECLARED_INTENT_CATEGORY", line.span(name), message, help)


def _grants(draft: AgentDraft) -> None:
    agent, cx, _ = draft
    declared = {*agent.memory.persistent, *agent.memory.session, *agent.fields}
    for route in agent.routes:
        for path in (grant.path for grant in route.grants):
            bare = path.removeprefix("execution_tree.")
            if declared.isdisjoint({path, root(path), bare, path.rpartition(".")[0]}):
                at = cx.routes[route].lines["grants"].span(path)
                help = cx.suggest(path, declared) or "declare it under MEMORY"
                message = f"`{path}` is granted, but not declared in this agent"
                cx.report("INVALID_HANDOFF_MEMORY_GRANT", at, message, help)


def _escalations(draft: AgentDraft) -> None:
    agent, cx, _ = draft
    for at in () if agent.escalation else cx.flow_escalations:
        message = "with no ESCALATE section, this marks the conversation and reaches no person"
        help = "add an `ESCALATE:` section with `routing`"
        cx.report("FF_ESCALATION_REACHES_NOBODY", at, message, help)
