"""One task of a plan, from its guard to its report."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from fanfold.abl.program import DelegateRoute, HandoffRoute, Route
from fanfold.conversation.context import AgentContext, CallSite
from fanfold.conversation.reply import ReplyBuffer
from fanfold.conversation.routing.child import child_thread, visit
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.guards import cycle, intent_of, refusal, route_of
from fanfold.conversation.routing.remote import ASYNC_TIMEOUT, RemoteAgent
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.routing.returns import delegate_writes
from fanfold.conversation.rules.enforcement import guard_handoff
from fanfold.conversation.state.outcomes import (
    Answered,
    Escalating,
    Failed,
    Outcome,
    Refused,
    Returning,
    Waiting,
)
from fanfold.conversation.state.records import ChildRecord
from fanfold.conversation.state.thread import Task
from fanfold.engine.scope import Scope


@dataclass(frozen=True, slots=True)
class TaskOptions:
    """How a task is run. A `branch` has the runtime's time limit, and ends by `deadline`.

    A task that is not `alone` ends only its own request. With `returns`, a delegate's RETURNS
    and USE_RESULT apply.
    """

    branch: bool = False
    deadline: float | None = None
    alone: bool = True
    returns: bool = True
    may_ask: bool = True


class TaskRun:
    """`ctx` is the caller as this task sees it; its scope is the task's own."""

    def __init__(self, desk: Desk, ctx: AgentContext, task: Task, options: TaskOptions) -> None:
        self._desk = desk
        self._options = options
        self.ctx = ctx
        self.task = task
        self.route: Route | None = route_of(ctx.agent, task.to)
        self.visit: ChildRecord | None = None
        self.result: dict[str, object] = {}

    async def start(self, earlier: Sequence[Task], *, recheck: bool) -> TaskResult | None:
        """Make the child's thread. A report says that the task cannot start."""
        ctx, task = self.ctx, self.task
        if recheck and self.route is not None:
            task.requests[0].refusal = refusal(ctx, task.requests[0], self.route)
        if why := task.requests[0].refusal:
            return TaskResult.failed(task, Failed(why, "refused"))
        if failure := self._unreachable():
            return TaskResult.failed(task, failure)
        if task.to.kind == "handoff":
            quiet = replace(ctx, reply=ReplyBuffer())
            if (blocked := await guard_handoff(quiet, task.message)) is not None:
                failure = Failed(getattr(blocked, "reason", "a guardrail blocked it"), "refused")
                return replace(TaskResult.failed(task, failure), line=quiet.reply.text or None)
        task.thread = await child_thread(ctx, task, earlier)
        return None

    async def run(self, scope: Scope, message: str, voice: ReplyBuffer) -> TaskResult:
        ctx, task, options = self.ctx, self.task, self._options
        assert task.thread is not None
        child = AgentContext(
            services=ctx.services,
            scope=scope,
            thread=task.thread,
            message=message,
            turn_input=ctx.turn_input,
            reply=voice,
            remembered=ctx.remembered,
            make_router=ctx.make_router,
            site=self._site(),
            reply_to=ctx.reply_to if task.status != "pending" else None,
            intent=intent_of(ctx, task.requests[0], self.route),
        )
        kind = "branch" if options.branch else task.to.kind
        done = self.visit = await visit(
            child, self._attend(), kind=kind, timeout=self._timeout(), deadline=options.deadline
        )
        task.thread = done.thread
        return replace(self._report(done), duration_ms=done.duration_ms)

    def _attend(self) -> Callable[[AgentContext], Awaitable[Outcome]]:
        route = self.route
        if not isinstance(route, HandoffRoute) or route.remote is None:
            return self._desk.run_turn
        patience = route.remote.timeout or self.ctx.settings.runtime.timeout
        if route.remote.asynchronous:  # the branches of a fan-out wait as long as its most patient
            tasks = self._desk.agenda.plan.tasks if self._options.branch else [self.task]
            routes = [route_of(self.ctx.agent, task.to) for task in tasks]
            remotes = [each.remote for each in routes if each and each.remote]
            patience = max(r.timeout or ASYNC_TIMEOUT for r in remotes if r.asynchronous)
        passed = frozenset([*route.passes, *(each.path for each in route.sets)])
        return RemoteAgent(route.remote, patience, passed).run_turn

    def _unreachable(self) -> Failed | None:
        to, route = self.task.to, self.route
        if to.kind == "flow":
            return None
        if isinstance(route, HandoffRoute) and route.remote is not None:
            turn = self.ctx.scope.run.claim.spec.kind == "turn"
            if (self.ctx.services.called_back and turn) or not (
                self._options.branch or route.remote.asynchronous
            ):
                return None
            what = "fan-out" if self._options.branch else "handoff"
            return Failed(f"Async infrastructure unavailable for remote {what} target", "routing")
        if to.target not in self.ctx.services.program.agents or (route and route.remote):
            return Failed(f"Agent not found: {to.target}", "routing")
        why = cycle(self.ctx, to)
        return None if why is None else Failed(why, "routing")

    def _site(self) -> CallSite:
        site, to, options = replace(self.ctx.site, top=False), self.task.to, self._options
        if to.kind == "flow":
            return replace(site, returns=site.returns or not options.alone)
        name = self.ctx.agent.name
        site = replace(site, chain=(*site.chain, name), in_branch=site.in_branch or options.branch)
        if not to.returns:
            return replace(site, returns=site.returns or not options.alone)
        forwards = to.kind == "handoff" and not options.branch
        return replace(site, returns=True, forwards=forwards, parent=name)

    def _timeout(self) -> float | None:
        runtime = self.ctx.settings.runtime
        if self._options.branch:
            return runtime.timeout
        if self.task.to.kind != "delegate":
            return None
        own = self.route.timeout if isinstance(self.route, DelegateRoute) else None
        return own or runtime.delegate_timeout

    def _report(self, done: ChildRecord) -> TaskResult:
        task, delegate = self.task, self.task.to.kind == "delegate"
        match done.outcome:
            case Failed(code="timeout") if delegate and not self._options.branch:
                self.ctx.scope.emit("delegate_cancellation_grace", target=task.to.target)
                return TaskResult.failed(task, Failed("Delegate timeout", "timeout"))
            case Failed() as failure:
                return TaskResult.failed(task, failure, done.text)
            case Refused(reason):
                report = TaskResult.failed(task, Failed(reason, "refused"), done.text)
                return replace(report, line=done.text or None)
            case Waiting() if not self._options.may_ask:
                who = "Delegate child" if delegate else "A parallel branch"
                failure = Failed(f"{who} requested user input", "question")
                return TaskResult.failed(task, failure, done.text)
            case Waiting():
                return TaskResult(task, "waiting", done.text)
            case Escalating():
                return TaskResult(task, "escalated", done.text)
            case Returning() if not done.lines:
                return TaskResult(task, "dropped")
        if delegate and self._options.returns:
            entry = self.route if isinstance(self.route, DelegateRoute) else None
            entry = entry or DelegateRoute(target=task.to.target, at=self.ctx.agent.at)
            returned = delegate_writes(self.ctx, entry, done)
            if isinstance(returned, Failed):
                return TaskResult.failed(task, returned)
            self.result, task.writes = returned
        return TaskResult(task, "answered", done.text, done.values)

    @property
    def keeps_floor(self) -> bool:
        """Whether the child is unfinished, and so is to get the next message."""
        if self.visit is None or self.task.to.kind == "delegate" or self._options.branch:
            return False
        outcome = self.visit.outcome
        stays = isinstance(outcome, Answered | Escalating | Refused)
        return stays or (isinstance(outcome, Failed) and not self.task.to.returns)
