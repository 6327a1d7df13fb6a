"""One task of a plan, from its guard to its result."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fanfold.abl.program import DelegateRoute, HandoffRoute, Route
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext, CallSite, RunChild
from fanfold.conversation.generated_values import held_by, remember_generated
from fanfold.conversation.moves import Given
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing.articles import article_runner, is_library
from fanfold.conversation.routing.child import child_thread, opening_given, run_as_step
from fanfold.conversation.routing.guards import cycle, intent_of, refusal, route_of
from fanfold.conversation.routing.remote import ASYNC_TIMEOUT, RemoteAgent
from fanfold.conversation.routing.returns import delegate_writes
from fanfold.conversation.routing.stalled import (
    hidden_failure,
    must_wait,
    note_answer,
    note_calls,
    note_cancelled,
    plan_stalled,
    resume_or,
    still_in_doubt,
)
from fanfold.conversation.routing.values import is_detour, refresh
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.rules.enforcement import guard_handoff
from fanfold.conversation.state.outcomes import (
    Answered,
    Escalating,
    Failed,
    Refused,
    Returning,
    Waiting,
)
from fanfold.conversation.state.records import ChildRecord
from fanfold.conversation.state.thread import Task, Thread
from fanfold.conversation.visibility import visible, withhold_from
from fanfold.engine.errors import IN_DOUBT
from fanfold.engine.scope import Scope

_ONE_OF_SEVERAL = "Others are serving the customer's other requests. Serve yours alone."
_JOINED = (
    "Your answer becomes one paragraph of a joint reply. Name what it is about, and write no "
    "greeting, no sign-off and no offer of more help."
)
_NO_QUESTIONS = "The customer cannot answer you here, so ask no question."


@dataclass(frozen=True, slots=True)
class TaskOptions:
    """How a task is run. With a `branch`, it runs there under the runtime's time limit, and ends
    by `deadline`.

    `earlier` tasks lend their results, and with `recheck` the guard is tested again. A task that
    is not `alone` ends only its own request. With `returns`, a delegate's RETURNS and USE_RESULT
    apply. The child speaks into `reply`, if there is one. `withheld` are the hidden texts of
    earlier tasks that have yet to take effect.
    """

    branch: Scope | None = None
    deadline: float | None = None
    earlier: Sequence[Task] = ()
    withheld: Sequence[str] = ()
    recheck: bool = False
    alone: bool = True
    returns: bool = True
    may_ask: bool = True
    reply: ReplyBuffer | None = None


async def run_task(
    ctx: AgentContext, task: Task, options: TaskOptions, answer: Given | None = None
) -> TaskResult:
    """Start a task, or give one that waits its `answer`. `ctx` is its view of the caller."""
    route, pending = route_of(ctx.agent, task.to), task.status == "pending"
    if pending and (refused := await start_task(ctx, task, route, options)):
        return replace(refused, route=route)
    assert task.thread is not None
    note_answer(ctx, task)
    remember_generated(task.thread, held_by(task.thread, ctx.thread.progress.generated))
    child = ctx.child(
        options.branch or ctx.scope.next(task.to.target),
        task.thread,
        task.message if answer is None else answer.words,
        _call_site(ctx, task, options),
        options.reply or ReplyBuffer(),
    )
    withhold_from(child, ctx, options.withheld)
    child.given = opening_given(ctx, task, route) if pending else answer
    if pending and plan_stalled(ctx, task):
        child.message = child.given = None
    child.reply_to = None if answer is None else answer.pick or ctx.reply_to
    child.intent = intent_of(ctx, task.requests[0], route)
    try:
        record = await run_as_step(
            child,
            still_in_doubt if must_wait(ctx, task) else _runner(ctx, task, route, options),
            kind="branch" if options.branch else task.to.kind,
            timeout=_timeout(ctx, task, route, options),
            deadline=options.deadline,
            target=task.to.target if is_library(ctx, task.to) else None,
        )
    except asyncio.CancelledError:
        note_cancelled(ctx, task, child.scope)
        raise
    task.thread = record.thread
    if failure := hidden_failure(ctx, task, record):
        record = record.model_copy(update={"outcome": failure})
    if options.branch is None:  # branches end in no fixed order
        remember_generated(ctx.thread, held_by(record.thread, record.thread.progress.generated))
    result = _result(ctx, task, route, options, record)
    if result.failure is not None or result.status == "dropped":
        child.scope.side_effects.failed(child.scope, record.thread.agent)
    if result.failure is not None and result.failure.code == IN_DOUBT:
        child.scope.side_effects.refused(child.scope)  # which a replay of its record does not show
    note_calls(task, child.scope)
    result.route, result.record, result.is_first = route, record, pending
    result.keeps_floor = _keeps_floor(task, options, record)
    return result


async def start_task(
    ctx: AgentContext, task: Task, route: Route | None, options: TaskOptions
) -> TaskResult | None:
    """Make the child's thread. A result says that the task cannot start."""
    request = task.requests[0]
    for earlier in options.earlier:
        for each in task.requests:
            refresh(each, earlier.writes)
    if options.recheck and route is not None:
        request.refusal = refusal(ctx, request, route)
    if request.refusal:
        return TaskResult.failed(task, Failed(request.refusal, "refused"))
    if failure := _unreachable(ctx, task, route, options):
        return TaskResult.failed(task, failure)
    if task.to.kind == "handoff":
        quiet = replace(ctx, reply=ReplyBuffer())
        if (blocked := await guard_handoff(quiet, task.message)) is not None:
            failure = Failed(getattr(blocked, "reason", "a guardrail blocked it"), "refused")
            return replace(TaskResult.failed(task, failure), line=quiet.reply.text or None)
    task.thread = resume_or(ctx, task, await child_thread(ctx, task, options.earlier))
    if options.branch is not None:
        _brief_branch(ctx, task.thread, options)
    if options.branch is not None and task.follows is None:
        ignored = _ignored_in_branch(route, options)
        options.branch.emit(events.fan_out_child_created, target=task.to.target, ignored=ignored)
    return None


def _brief_branch(ctx: AgentContext, child: Thread, options: TaskOptions) -> None:
    runtime = ctx.settings.runtime
    notes = [child.briefing, _ONE_OF_SEVERAL]
    notes += [_JOINED] if runtime.merge == "join" or runtime.progressive else []
    notes += [] if options.may_ask else [_NO_QUESTIONS]
    child.briefing = "\n".join(filter(None, notes))


def _ignored_in_branch(route: Route | None, options: TaskOptions) -> list[str]:
    keys: dict[str, object] = {"ON_FAILURE": route and route.on_failure}
    if isinstance(route, HandoffRoute):
        keys["ON_RETURN"] = route.on_return and not is_detour(route)
    elif isinstance(route, DelegateRoute):
        keys["TIMEOUT"] = route.timeout
        if not options.returns:
            keys |= {"RETURNS": route.returns, "USE_RESULT": route.use_result != "delegate_result"}
    return [key for key, written in keys.items() if written]


def _runner(ctx: AgentContext, task: Task, route: Route | None, options: TaskOptions) -> RunChild:
    if is_library(ctx, task.to):
        return article_runner(ctx, task.to.target, task.requests)
    if not isinstance(route, HandoffRoute) or route.remote is None:
        return ctx.run_child
    patience = route.remote.timeout or ctx.settings.runtime.timeout
    if route.remote.asynchronous:  # the branches of a fan-out wait as long as its most patient
        tasks = ctx.agenda.plan.tasks if options.branch else [task]
        routes = [route_of(ctx.agent, each.to) for each in tasks]
        remotes = [each.remote for each in routes if each and each.remote]
        patience = max(r.timeout or ASYNC_TIMEOUT for r in remotes if r.asynchronous)
    passed = frozenset([*route.passes, *(each.path for each in route.sets)])
    return RemoteAgent(route.remote, patience, passed).run_turn


def _unreachable(
    ctx: AgentContext, task: Task, route: Route | None, options: TaskOptions
) -> Failed | None:
    to = task.to
    if to.kind == "flow" or is_library(ctx, to):
        return None
    if isinstance(route, HandoffRoute) and route.remote is not None:
        can_wait = ctx.services.called_back and ctx.scope.run.claim.spec.kind == "turn"
        if can_wait or not (options.branch or route.remote.asynchronous):
            return None
        what = "fan-out" if options.branch else "handoff"
        return Failed(f"Async infrastructure unavailable for remote {what} target", "routing")
    if to.target not in ctx.services.program.agents or (route and route.remote):
        return Failed(f"Agent not found: {to.target}", "routing")
    why = cycle(ctx, to)
    return None if why is None else Failed(why, "routing")


def _call_site(ctx: AgentContext, task: Task, options: TaskOptions) -> CallSite:
    site, to, in_branch = ctx.site, task.to, options.branch is not None
    is_child = to.kind != "flow"
    comes_back = is_child and to.returns
    return CallSite(
        chain=(*site.chain, ctx.agent.name) if is_child else site.chain,
        returns=comes_back or site.returns or not options.alone,
        forwards=(to.kind == "handoff" and not in_branch) if comes_back else site.forwards,
        in_branch=site.in_branch or (is_child and in_branch),
        may_ask=site.may_ask and options.may_ask,
        parent=ctx.agent.name if comes_back else site.parent,
        top=False,
    )


def _timeout(
    ctx: AgentContext, task: Task, route: Route | None, options: TaskOptions
) -> float | None:
    runtime = ctx.settings.runtime
    if options.branch:
        return runtime.timeout
    if task.to.kind != "delegate":
        return None
    own = route.timeout if isinstance(route, DelegateRoute) else None
    return own or runtime.delegate_timeout


def _result(
    ctx: AgentContext, task: Task, route: Route | None, options: TaskOptions, record: ChildRecord
) -> TaskResult:
    delegate = task.to.kind == "delegate"
    match record.outcome:
        case Failed(code="timeout") if delegate and not options.branch:
            ctx.emit(events.delegate_cancellation_grace, target=task.to.target)
            return TaskResult.failed(task, Failed("Delegate timeout", "timeout"))
        case Failed() as failure:
            return TaskResult.failed(task, failure, record.text)
        case Refused(reason):
            result = TaskResult.failed(task, Failed(reason, "refused"), record.text)
            return replace(result, line=record.text or None)
        case Waiting() if not options.may_ask:
            who = "Delegate child" if delegate else "A parallel branch"
            failure = Failed(f"{who} requested user input", "question")
            return TaskResult.failed(task, failure, record.text)
        case Waiting():
            return TaskResult(task, "waiting", record.text)
        case Escalating():
            return TaskResult(task, "escalated", record.text)
        case Returning() if not record.lines:
            return TaskResult(task, "dropped")
    result = TaskResult(task, "answered", record.text, dict(record.values))
    if ctx.services.program.hides_values:
        result.values = visible(replace(ctx, thread=record.thread), record.values)
    if delegate and options.returns:
        entry = route if isinstance(route, DelegateRoute) else None
        entry = entry or DelegateRoute(target=task.to.target, at=ctx.agent.at)
        returned = delegate_writes(ctx, entry, record)
        if isinstance(returned, Failed):
            return TaskResult.failed(task, returned)
        result.returned, task.writes = returned
    return result


def _keeps_floor(task: Task, options: TaskOptions, record: ChildRecord) -> bool:
    if task.to.kind == "delegate" or options.branch:
        return False
    stays = isinstance(record.outcome, Answered | Escalating | Refused)
    return stays or (isinstance(record.outcome, Failed) and not task.to.returns)
