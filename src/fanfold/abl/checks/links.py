"""What agents expect of each other."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from fanfold.abl.checks.routing import fans_out
from fanfold.abl.checks.variables import written
from fanfold.abl.program import Agent, DelegateRoute, Field, Handoff, HandoffRoute, Position, Route
from fanfold.abl.reading.context import Context, root
from fanfold.abl.sections.agent import AgentDraft

_MOST_LISTED = 10
_RESULT = frozenset({"response", "responseText", "responseData", "returns", "action"})


class Needs(NamedTuple):
    """What would keep an agent from finishing unaided: fields to ask for, or a handoff for good."""

    declared: list[str]
    in_steps: list[str]
    permanent: HandoffRoute | None


class Links:
    """The names that routes carry into each agent and back out of it."""

    def __init__(self, drafts: Mapping[str, AgentDraft]) -> None:
        self.drafts = drafts
        self.passed_in = defaultdict[str, set[str]](set)
        self.taken = defaultdict[str, set[str]](set)
        self.callers = defaultdict[str, set[str]](set)
        self._own = {name: written(draft) | draft.cx.declared for name, draft in drafts.items()}
        self._needs = {name: _needs(draft.agent) for name, draft in drafts.items()}
        for name, draft in drafts.items():
            for route in draft.agent.routes:
                self.passed_in[route.target].update(map(root, _supplied(route)))
                self.taken[route.target].update(map(root, _returned(route)))
                if isinstance(route, HandoffRoute):
                    self.callers[route.target].add(name)

    def given_to(self, name: str) -> set[str]:
        """What routes pass to an agent, and what it reads of the values that a handoff copies."""
        cx = self.drafts[name].cx
        wanted = cx.reads | cx.declared
        return self.passed_in[name].union(*(wanted & self._own[c] for c in self.callers[name]))

    def check(self, draft: AgentDraft) -> None:
        agent, cx, _ = draft
        for transfer in cx.transfers:
            is_handoff = isinstance(transfer, Handoff)
            if not (is_handoff and transfer.agent in cx.handoff_targets):
                self._target(cx, transfer.agent, transfer.at, is_handoff=is_handoff)
        for route in agent.routes:
            is_handoff = isinstance(route, HandoffRoute)
            if not route.remote and (
                child := self._target(cx, route.target, route.at, is_handoff=is_handoff)
            ):
                self._returns(cx, route)
                _questions(draft, route, self._needs[child.name])
                if not is_handoff and child is not agent:
                    _keeps_control(cx, route, self._needs[child.name].permanent)

    def _target(self, cx: Context, name: str, at: Position, *, is_handoff: bool) -> Agent | None:
        if name in self.drafts:
            return self.drafts[name].agent
        code = "INVALID_HANDOFF_TARGET" if is_handoff else "INVALID_DELEGATE_TARGET"
        cx.unknown(code, at, "agent", name, self.drafts)
        return None

    def _returns(self, cx: Context, route: Route) -> None:
        own, is_handoff = self._own[route.target], isinstance(route, HandoffRoute)
        for path in _returned(route):
            name = root(path)
            if name in own or name in self.passed_in[route.target] or name in _RESULT:
                continue
            code = f"UNKNOWN_{'HANDOFF' if is_handoff else 'DELEGATE'}_RETURN_FIELD"
            at = cx.routes[route].lines["on_return" if is_handoff else "returns"].key_at
            help = cx.suggest(name, own) or f"declare it under MEMORY or GATHER in `{route.target}`"
            cx.report(code, at, f"`{route.target}` has no field `{name}` to return", help)


def check_self_delegation(draft: AgentDraft) -> None:
    agent, cx, _ = draft
    delegations = [(one.agent, one.at) for one in cx.transfers if not isinstance(one, Handoff)]
    for name, at in [(route.target, route.at) for route in agent.delegates] + delegations:
        if name == agent.name:
            message = f"`{name}` cannot delegate to itself"
            cx.report("SELF_DELEGATE_TARGET", at, message, "name another agent")


def _supplied(route: Route) -> set[str]:
    if isinstance(route, DelegateRoute):
        return set(route.input)
    last_names = (path.rpartition(".")[2] for path in route.passes)
    return {*route.passes, *last_names, *(one.path for one in route.sets)}


def _returned(route: Route) -> Iterator[str]:
    if isinstance(route, DelegateRoute):
        yield from () if route.returns_schema else route.returns
    elif route.on_return and route.returns:
        yield from route.on_return.map


def _must_ask(field: Field, child: Agent) -> bool:
    initial = field.name in child.memory.session and child.memory.session[field.name].initial
    conditional = field.progressive or field.active_when or field.extract_only
    return field.required and field.default is None and not (conditional or initial)


def _needs(agent: Agent) -> Needs:
    asked = [name for name, field in agent.fields.items() if _must_ask(field, agent)]
    declared = {field.name for field in agent.gather}
    return Needs(
        declared=[name for name in asked if name in declared],
        in_steps=[name for name in asked if name not in declared],
        permanent=next((route for route in agent.handoffs if not route.returns), None),
    )


def _questions(draft: AgentDraft, route: Route, needs: Needs) -> None:
    agent, cx, _ = draft
    supplied, is_delegate = _supplied(route), isinstance(route, DelegateRoute)
    may_ask = cx.options.branch_questions
    in_branch = fans_out(agent, cx) and route.returns
    declared, in_steps = _lacking(needs.declared, supplied), _lacking(needs.in_steps, supplied)
    if is_delegate and declared:
        message = f"`{route.target}` requires {_listed(declared)}, and a delegate cannot ask"
        help = f"add `{declared[0]}: {declared[0]}` under INPUT"
        if may_ask:
            help += "; or, to let it ask, move the field to the GATHER of a step in its flow"
        cx.report("DELEGATE_CHILD_GATHER_INPUT_UNMAPPED", route.at, message, help)
    elif (is_delegate or in_branch) and not may_ask and (lacking := declared + in_steps):
        message = f"`{route.target}` may have to ask for {_listed(lacking)}, and cannot from here"
        help = f"supply it in {'INPUT' if is_delegate else 'PASS'}, or make the field optional"
        changes = ["use a HANDOFF with `RETURN: true`"] if is_delegate else []
        if fans_out(agent, cx):
            changes.append('set `branch_questions = "ask"` under [runtime] in fanfold.toml')
        help += f"; to let it ask, {' and '.join(changes)}"
        cx.report("FF_BRANCH_MUST_ASK", route.at, message, help)


def _lacking(names: list[str], supplied: set[str]) -> list[str]:
    return list(islice((name for name in names if name not in supplied), _MOST_LISTED))


def _keeps_control(cx: Context, route: Route, permanent: HandoffRoute | None) -> None:
    if permanent:
        message = f"`{route.target}` hands off to `{permanent.target}` for good, and cannot return"
        help = "give that handoff `RETURN: true`, or reach this agent by HANDOFF"
        cx.report("DELEGATE_CHILD_HANDOFF_UNSUPPORTED", route.at, message, help)


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
