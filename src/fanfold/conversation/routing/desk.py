"""What routing keeps in mind while one agent attends to one turn."""

from collections.abc import Awaitable, Callable

from fanfold.conversation.activation import Activation
from fanfold.conversation.outcomes import Outcome
from fanfold.conversation.routing.detect import Detector
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.report import Report
from fanfold.conversation.state import Agenda, Ask, Task, Thread


class Desk:
    """`attend` runs a child agent."""

    def __init__(self, act: Activation, attend: Callable[[Activation], Awaitable[Outcome]]) -> None:
        self.act = act
        self.attend = attend
        self.policy = policy_of(
            act.agent, act.settings, has_model=act.model is not None, in_branch=act.seat.in_branch
        )
        self.detector = Detector(act, self.policy)
        self.unsaid: list[Report] = []
        """Results that the customer has not been told yet."""
        self.notices: list[str] = []
        """Lines about requests that did not run, for the end of the reply."""
        self.asked_already: list[Task] = []
        """Waiting tasks whose question the customer has seen in this turn."""
        self.deferred: list[Ask] = []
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
        return self.act.thread.agenda

    @property
    def paused(self) -> bool:
        agenda = self.agenda
        choosing = agenda.menu is not None and not agenda.menu.paused
        return bool(choosing or agenda.held or agenda.work.having("waiting"))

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

    def enter(self, ask: Ask) -> None:
        """Put a request in this turn's ledger, once."""
        if not any(ask is entered for entered in self.act.ledger):
            self.act.ledger.append(ask)

    def drop(self, ask: Ask, reason: str) -> None:
        self.enter(ask)
        ask.settle("dropped", reason)
        self.trace_drop(ask, reason)

    def trace_drop(self, ask: Ask, reason: str) -> None:
        self.act.scope.emit(
            "intent_dropped", request=ask.text, confidence=ask.confidence, reason=reason
        )

    def trace(self, event: str, ask: Ask, **data: object) -> None:
        self.act.scope.emit(event, request=ask.text, target=ask.target, **data)
