"""What routing keeps in mind while one agent attends to one turn."""

from collections.abc import Awaitable, Callable

from fanfold.conversation.context import AgentContext
from fanfold.conversation.reading.detection import Detector
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.state.outcomes import Outcome
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.state.thread import Agenda, Task, Thread


class Desk:
    """`attend` runs a child agent."""

    def __init__(
        self, ctx: AgentContext, run_turn: Callable[[AgentContext], Awaitable[Outcome]]
    ) -> None:
        self.ctx = ctx
        self.run_turn = run_turn
        self.policy = policy_of(
            ctx.agent, ctx.settings, has_model=ctx.model is not None, in_branch=ctx.site.in_branch
        )
        self.detector = Detector(ctx, self.policy)
        self.untold: list[TaskResult] = []
        """Results that the customer has not been told yet."""
        self.notices: list[str] = []
        """Lines about requests that did not run, for the end of the reply."""
        self.asked_already: list[Task] = []
        """Waiting tasks whose question the customer has seen in this turn."""
        self.deferred: list[TrackedRequest] = []
        """Requests that planning left to the agent."""
        self.taken: set[int | None] = set()
        """The routes that have run in this turn, so that none fires by itself again."""
        self.hidden: set[str] = set()
        """Children that have given this message back."""
        self.replay: str | None = None
        self.forwarded = False
        self.finished = False
        """A request has finished, so the queue may offer the next."""
        self.final = False
        """A failure has ended the turn for the agent's model."""

    @property
    def agenda(self) -> Agenda:
        return self.ctx.thread.agenda

    @property
    def paused(self) -> bool:
        agenda = self.agenda
        choosing = agenda.menu is not None and not agenda.menu.paused
        return bool(choosing or agenda.held or agenda.plan.having("waiting"))

    def park(self, tasks: list[Task]) -> None:
        """Take the floor from unfinished children. A later handoff to one resumes its thread."""
        for task in tasks:
            if task.thread is not None and task.to.kind == "handoff":
                self.shelve(task.thread)
            task.status, task.thread = "done", None

    def shelve(self, child: Thread) -> None:
        # The message that brings it back is a request, and no answer to what it last asked.
        child.questions, child.progress.gather.asked = [], []
        self.agenda.parked[child.agent] = child

    def enter(self, request: TrackedRequest) -> None:
        """Put a request in this turn's ledger, once."""
        if not any(request is entered for entered in self.ctx.ledger):
            self.ctx.ledger.append(request)

    def drop(self, request: TrackedRequest, reason: str) -> None:
        self.enter(request)
        request.settle("dropped", reason)
        self.trace_drop(request, reason)

    def trace_drop(self, request: TrackedRequest, reason: str) -> None:
        self.ctx.scope.emit(
            "intent_dropped", request=request.text, confidence=request.confidence, reason=reason
        )

    def trace(self, event: str, request: TrackedRequest, **data: object) -> None:
        self.ctx.scope.emit(event, request=request.text, target=request.target, **data)
