"""One task of a plan, from its guard to its report."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from fanfold.abl.program import DelegateRoute, HandoffRoute, Route
from fanfold.conversation.activation import Activation, Seat
from fanfold.conversation.agents.guarding import guard_handoff
from fanfold.conversation.outcomes import (
    Answered,
    Escalating,
    Failed,
    Outcome,
    Refused,
    Returning,
    Waiting,
)
from fanfold.conversation.routing.children import child_thread
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.guards import cycle, intent_of, refusal, route_of
from fanfold.conversation.routing.remote import ASYNC_TIMEOUT, RemoteAgent
from fanfold.conversation.routing.report import Report
from fanfold.conversation.routing.returns import delegate_writes
from fanfold.conversation.routing.visit import Visit, visit
from fanfold.conversation.state import Task
from fanfold.conversation.voice import Voice
from fanfold.engine.scope import Scope


@dataclass(frozen=True, slots=True)
class Manner:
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
    """`act` is the caller as this task sees it; its scope is the task's own."""

    def __init__(self, desk: Desk, act: Activation, task: Task, manner: Manner) -> None:
        self._desk = desk
        self._manner = manner
        self.act = act
        self.task = task
        self.route: Route | None = route_of(act.agent, task.to)
        self.visit: Visit | None = None
        self.result: dict[str, object] = {}

    async def start(self, earlier: Sequence[Task], *, recheck: bool) -> Report | None:
        """Make the child's thread. A report says that the task cannot start."""
        act, task = self.act, self.task
        if recheck and self.route is not None:
            task.asks[0].refusal = refusal(act, task.asks[0], self.route)
        if why := task.asks[0].refusal:
            return Report.failed(task, Failed(why, "refused"))
        if failure := self._unreachable():
            return Report.failed(task, failure)
        if task.to.kind == "handoff":
            quiet = replace(act, voice=Voice())
            if (blocked := await guard_handoff(quiet, task.message)) is not None:
                failure = Failed(getattr(blocked, "reason", "a guardrail blocked it"), "refused")
                return replace(Report.failed(task, failure), line=quiet.voice.text or None)
        task.thread = await child_thread(act, task, earlier)
        return None

    async def run(self, scope: Scope, message: str, voice: Voice) -> Report:
        act, task, manner = self.act, self.task, self._manner
        assert task.thread is not None
        child = Activation(
            services=act.services,
            scope=scope,
            thread=task.thread,
            message=message,
            turn_input=act.turn_input,
            voice=voice,
            remembered=act.remembered,
            make_router=act.make_router,
            seat=self._seat(),
            reply_to=act.reply_to if task.status != "pending" else None,
            intent=intent_of(act, task.asks[0], self.route),
        )
        kind = "branch" if manner.branch else task.to.kind
        done = self.visit = await visit(
            child, self._attend(), kind=kind, timeout=self._timeout(), deadline=manner.deadline
        )
        task.thread = done.thread
        return replace(self._report(done), duration_ms=done.duration_ms)

    def _attend(self) -> Callable[[Activation], Awaitable[Outcome]]:
        route = self.route
        if not isinstance(route, HandoffRoute) or route.remote is None:
            return self._desk.attend
        patience = route.remote.timeout or self.act.settings.runtime.timeout
        if route.remote.asynchronous:  # the branches of a fan-out wait as long as its most patient
            tasks = self._desk.agenda.work.tasks if self._manner.branch else [self.task]
            routes = [route_of(self.act.agent, task.to) for task in tasks]
            remotes = [each.remote for each in routes if each and each.remote]
            patience = max(r.timeout or ASYNC_TIMEOUT for r in remotes if r.asynchronous)
        passed = frozenset([*route.passes, *(each.path for each in route.sets)])
        return RemoteAgent(route.remote, patience, passed).attend

    def _unreachable(self) -> Failed | None:
        to, route = self.task.to, self.route
        if to.kind == "flow":
            return None
        if isinstance(route, HandoffRoute) and route.remote is not None:
            turn = self.act.scope.run.claim.spec.kind == "turn"
            if (self.act.services.called_back and turn) or not (
                self._manner.branch or route.remote.asynchronous
            ):
                return None
            what = "fan-out" if self._manner.branch else "handoff"
            return Failed(f"Async infrastructure unavailable for remote {what} target", "routing")
        if to.target not in self.act.services.program.agents or (route and route.remote):
            return Failed(f"Agent not found: {to.target}", "routing")
        why = cycle(self.act, to)
        return None if why is None else Failed(why, "routing")

    def _seat(self) -> Seat:
        seat, to, manner = replace(self.act.seat, top=False), self.task.to, self._manner
        if to.kind == "flow":
            return replace(seat, returns=seat.returns or not manner.alone)
        name = self.act.agent.name
        seat = replace(seat, chain=(*seat.chain, name), in_branch=seat.in_branch or manner.branch)
        if not to.returns:
            return replace(seat, returns=seat.returns or not manner.alone)
        forwards = to.kind == "handoff" and not manner.branch
        return replace(seat, returns=True, forwards=forwards, parent=name)

    def _timeout(self) -> float | None:
        runtime = self.act.settings.runtime
        if self._manner.branch:
            return runtime.timeout
        if self.task.to.kind != "delegate":
            return None
        own = self.route.timeout if isinstance(self.route, DelegateRoute) else None
        return own or runtime.delegate_timeout

    def _report(self, done: Visit) -> Report:
        task, delegate = self.task, self.task.to.kind == "delegate"
        match done.outcome:
            case Failed(code="timeout") if delegate and not self._manner.branch:
                self.act.scope.emit("delegate_cancellation_grace", target=task.to.target)
                return Report.failed(task, Failed("Delegate timeout", "timeout"))
            case Failed() as failure:
                return Report.failed(task, failure, done.text)
            case Refused(reason):
                report = Report.failed(task, Failed(reason, "refused"), done.text)
                return replace(report, line=done.text or None)
            case Waiting() if not self._manner.may_ask:
                who = "Delegate child" if delegate else "A parallel branch"
                failure = Failed(f"{who} requested user input", "question")
                return Report.failed(task, failure, done.text)
            case Waiting():
                return Report(task, "waiting", done.text)
            case Escalating():
                return Report(task, "escalated", done.text)
            case Returning() if not done.lines:
                return Report(task, "dropped")
        if delegate and self._manner.returns:
            entry = self.route if isinstance(self.route, DelegateRoute) else None
            entry = entry or DelegateRoute(target=task.to.target, at=self.act.agent.at)
            returned = delegate_writes(self.act, entry, done)
            if isinstance(returned, Failed):
                return Report.failed(task, returned)
            self.result, task.writes = returned
        return Report(task, "answered", done.text, done.values)

    @property
    def keeps_floor(self) -> bool:
        """Whether the child is unfinished, and so is to get the next message."""
        if self.visit is None or self.task.to.kind == "delegate" or self._manner.branch:
            return False
        outcome = self.visit.outcome
        stays = isinstance(outcome, Answered | Escalating | Refused)
        return stays or (isinstance(outcome, Failed) and not self.task.to.returns)
