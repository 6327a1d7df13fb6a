"""A conversation's state: plain data, stored at the end of each turn.

It is a tree. A thread's agenda holds the threads of the agents that work for it, so the path from
the root to a waiting thread is the stack of agents, and a pause is nothing but this data.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from fanfold.common.strategies import ConcreteStrategy
from fanfold.conversation.state.progress import Progress
from fanfold.conversation.state.requests import (
    Destination,
    Jump,
    Renamed,
    Source,
    TrackedRequest,
    stored_as,
)
from fanfold.engine.journal import Record
from fanfold.intents.request import Relationship

StrategyName: TypeAlias = Literal[ConcreteStrategy, "guess", "model", "single", "none"]
QuestionKind: TypeAlias = Literal["field", "confirmation", "input", "menu", "offer", "attachment"]

_SERVED_BEFORE = 5


class Button(BaseModel):
    id: str
    label: str


class Question(BaseModel):
    id: str
    text: str
    kind: QuestionKind
    buttons: list[Button] = Field(default_factory=list)
    quick_replies: list[str] = Field(default_factory=list)
    """Answers that a host may offer as buttons. One that is pressed is read as if typed."""


class HistoryEntry(BaseModel):
    """A message that the customer sent or saw."""

    role: Literal["user", "assistant"]
    text: str


class Task(Renamed):
    """One agent's share of a plan.

    A `waiting` task has asked the customer something. An `open` one has answered without
    finishing, and gets the next message. `result` is what it last said, which later tasks are
    told, and `writes` is what it returned. An `authored` task was started by a flow or a rule.
    """

    requests: list[TrackedRequest] = stored_as("asks")
    to: Destination
    message: str
    needs: list[int] = Field(default_factory=list)
    status: Literal["pending", "waiting", "open", "done", "failed", "cancelled"] = "pending"
    thread: "Thread | None" = None
    result: str = ""
    writes: dict[str, Any] = Field(default_factory=dict)
    follows: int | None = None
    """The task before it in its branch, which is for the same target with other values."""
    authored: bool = False
    return_map: dict[str, str] = Field(default_factory=dict)
    key: str = ""
    """What it is kept under, if it does not finish."""
    identity: str = ""
    """The digest of its route, words and values."""
    doubts: list[str] = Field(default_factory=list)
    """The keys of the calls that it has left in doubt."""
    acted: bool = False
    """A call with side effects of its child's has gone through, in this turn or an earlier one."""
    kept_for: Literal["doubt", "failure", "lost_place"] = "doubt"
    """Only a flow keeps a child with no call in doubt. One has lost its place if it failed at a
    question, or if it has acted and would start over."""
    again: bool = False
    """It is started once more, since it did not finish."""

    @property
    def words(self) -> str:
        return "; ".join(request.text for request in self.requests)


class Menu(BaseModel):
    """Options for the customer: several requests, or several `guesses` at a single one."""

    options: list[TrackedRequest]
    labels: list[str]
    guesses: bool = False
    paused: bool = False


class HeldRequests(Renamed):
    """Requests that wait for one of the supervisor's own fields."""

    requests: list[TrackedRequest] = stored_as("asks")
    relationship: Relationship | None
    source: Source
    message: str
    field: str


def requests_in(asked: HeldRequests | Menu) -> list[TrackedRequest]:
    """The requests that wait for a field or a pick. The guesses of a menu are one request."""
    if isinstance(asked, Menu):
        return asked.options[:1] if asked.guesses else list(asked.options)
    return [request for request in asked.requests if request.status == "waiting"]


class ActivePlan(BaseModel):
    """A plan under way."""

    strategy: StrategyName = "single"
    tasks: list[Task] = Field(default_factory=list)

    def having(self, *statuses: str) -> list[Task]:
        return [task for task in self.tasks if task.status in statuses]

    def cancel(self, index: int) -> None:
        """Take a task out. If it had yet to start, those behind it wait for what it waited for."""
        task = self.tasks[index]
        for other in self.tasks if task.status == "pending" else ():
            other.follows = task.follows if other.follows == index else other.follows
            if index in other.needs:
                other.needs = sorted({*other.needs, *task.needs} - {index})
        task.status, task.thread, task.result = "cancelled", None, ""

    def is_ready(self, task: Task) -> bool:
        """Whether it has yet to start, and every task that it needs has had its say."""
        before = [*task.needs, *([] if task.follows is None else [task.follows])]
        unmet = any(self.tasks[index].status in ("pending", "waiting") for index in before)
        return task.status == "pending" and not unmet


class Agenda(Renamed):
    """What an agent has started or promised, beyond this turn.

    `suspended` plans go on once a new topic has been served, and `parked` holds unfinished
    children by name. `ending` says that a request has ended the conversation, which takes effect
    when no other request waits. `routed` says that a first request has been seen.
    """

    plan: ActivePlan = stored_as("work", default_factory=ActivePlan)
    suspended: list[ActivePlan] = Field(default_factory=list)
    queue: list[TrackedRequest] = Field(default_factory=list)
    menu: Menu | None = None
    held: HeldRequests | None = None
    parked: dict[str, "Thread"] = Field(default_factory=dict)
    stalled: dict[str, Task] = Field(default_factory=dict)
    """Tasks that left a call in doubt, by their keys. One has its thread if that stands at it."""
    ending: bool = False
    routed: bool = False
    set_aside: list[HeldRequests | Menu] = Field(default_factory=list)
    """What a side question has interrupted, to be asked again."""
    returned: list[TrackedRequest] = Field(default_factory=list)
    """Requests that are back from a detour, and are to be routed again."""
    recent: list[TrackedRequest] = Field(default_factory=list)
    """The latest requests that were started, oldest first, which a follow-up may refer to."""
    last_served: list[TrackedRequest] = Field(default_factory=list)
    """Those of the last turn that answered any, which "both" or "the first one" may refer to."""
    served_before: list[TrackedRequest] = Field(default_factory=list)
    """The latest of the turns before it, oldest first."""
    just_served: bool = False
    """That turn is the one before."""
    misses: int = 0
    """How many messages in a row were not understood."""

    @property
    def paused(self) -> bool:
        """Whether routing waits for the customer."""
        choosing = self.menu is not None and not self.menu.paused
        return bool(choosing or self.held or self.plan.having("waiting"))

    def note_served(self, served: list[TrackedRequest]) -> None:
        self.just_served = bool(served)
        if served:
            before = [*self.served_before, *self.last_served][-_SERVED_BEFORE:]
            self.served_before, self.last_served = before, served

    def unfinished(self) -> list[TrackedRequest]:
        """Return every request that waits: for an answer, for its turn, or for a pick."""
        plans = (self.plan, *self.suspended)
        tasks = [task for plan in plans for task in plan.having("pending", "waiting")]
        asked = [each for each in (self.held, self.menu, *self.set_aside) if each is not None]
        return [
            *(request for task in tasks for request in task.requests),
            *(request for each in asked for request in requests_in(each)),
            *self.returned,
            *self.queue,
        ]

    def take_unfinished(self) -> list[TrackedRequest]:
        """Let go of all that waits. A child that has the floor keeps it."""
        requests = self.unfinished()
        fresh: dict[str, Any] = {"needs": [], "follows": None}
        self.plan = ActivePlan(tasks=[t.model_copy(update=fresh) for t in self.plan.having("open")])
        self.queue, self.suspended, self.set_aside, self.returned = [], [], [], []
        self.held = self.menu = None
        return requests


class Escalation(BaseModel):
    """A call for a person, with all that the agent who made it has to tell them.

    Without `transfer` it only marks the conversation. `task` is set once it has been passed on,
    `answered` once a person has written, and `wrote_again` while the customer has the last word
    since. `run` is the turn that made it.
    `routing` is the entry of the agent's ESCALATE block that was picked.
    """

    agent: str
    reason: str
    priority: str
    transfer: bool = False
    trigger: int | None = None
    tags: list[str] = Field(default_factory=list)
    context: dict[str, Any] = Field(default_factory=dict)
    routing: dict[str, Any] = Field(default_factory=dict)
    remaining: list[str] = Field(default_factory=list)
    confirmation: str = ""
    task: str | None = None
    answered: bool = False
    wrote_again: bool = False
    run: str = ""


class RemoteIds(BaseModel):
    """A remote agent's own names for a thread: its context, and the task that awaits an answer."""

    context: str = ""
    task: str = ""


class Thread(BaseModel):
    """One agent's side of the conversation.

    `history` is what its model may see of earlier turns, and `briefing` what its caller told it.
    `unseen` names variables that it inherited and that its model is not shown. `came_from` lists
    the agents that handed the conversation over for good, oldest first. While `jump` is set, the
    flow's next run starts there. An `escalation` is on its way up to the root.
    """

    agent: str
    variables: dict[str, Any] = Field(default_factory=dict)
    history: list[HistoryEntry] = Field(default_factory=list)
    briefing: str = ""
    earlier_results: str = ""
    """What the requests before its own, in the same message, came to."""
    unseen: list[str] = Field(default_factory=list)
    locked: list[str] = Field(default_factory=list)
    """Variables that it was given from a trusted source, which no words or model may change."""
    came_from: list[str] = Field(default_factory=list)
    jump: Jump | None = None
    questions: list[Question] = Field(default_factory=list)
    progress: Progress = Field(default_factory=Progress)
    agenda: Agenda = Field(default_factory=Agenda)
    escalation: Escalation | None = None
    elsewhere: RemoteIds | None = None

    def open_questions(self) -> Iterator[Question]:
        # A child that has refused a message has the floor, and may still have its question open.
        for task in self.agenda.plan.having("waiting", "open"):
            if task.thread is not None:
                yield from task.thread.open_questions()
        yield from self.questions

    def suspended_questions(self) -> Iterator[Question]:
        """Yield the questions that a new topic interrupted, which will be asked again under their
        ids.
        """
        for plan in (plan for thread in self.walk() for plan in thread.agenda.suspended):
            for child in (task.thread for task in plan.having("waiting") if task.thread):
                yield from (*child.open_questions(), *child.suspended_questions())

    def park(self, tasks: Iterable[Task]) -> None:
        """Take the floor from unfinished children. A later handoff to one resumes its thread."""
        for task in tasks:
            if task.thread is not None and task.to.kind == "handoff":
                self.park_child(task.thread)
            task.status, task.thread = "done", None

    def park_child(self, child: "Thread") -> None:
        # The message that brings it back is a request, and no answer to what it last asked.
        child.questions, child.progress.gather.asked = [], []
        self.agenda.parked[child.agent] = child

    def walk(self) -> Iterator["Thread"]:
        """Yield this thread and every one that works for it."""
        yield self
        for task in self.agenda.plan.tasks:
            if task.thread is not None:
                yield from task.thread.walk()


class UndeliveredReply(BaseModel):
    """The reply of a turn that was not known to have reached the customer when it was stored.

    `message` is the fingerprint of what it answers, `questions` the ids that it opened, and
    `calls` the keys of the side effects that it tells of. It has no `run` if it holds questions
    that a cancelled turn left out of its reply. A client was waiting for it if it is `attended`.
    """

    run: str
    message: str
    text: str
    questions: list[str]
    repeated: list[str] = Field(default_factory=list)
    """Those of `questions` that an earlier reply had asked too, before a new topic."""
    calls: list[str] = Field(default_factory=list)
    attended: bool = False
    fetched: bool = False
    """Its client is to fetch it, so any reading of it counts as its delivery."""


class State(BaseModel):
    thread: Thread
    started: bool = False
    completed: bool = False
    earlier_calls: list[Record] = Field(default_factory=list)
    """Side effects of an earlier release's turn, kept while a question of that turn is open."""
    escalation: Escalation | None = None
    undelivered: UndeliveredReply | None = None
    unshown: list[str] = Field(default_factory=list)
    """The ids of confirmations that a cancelled turn left open before it had shown them."""
    overtaken: list[str] = Field(default_factory=list)
    """The ids of questions that were open when a person wrote, and have not been asked since."""
    guards: list[str] = Field(default_factory=list)
    """The agents with guardrails that have had a part in the conversation."""
    actions: dict[str, Button] = Field(default_factory=dict)
    """The buttons that the last reply offered apart from its questions, by the host's id."""
    awaiting: list[str] = Field(default_factory=list)
    """The keys of requests that wait on a question of the agent itself, and are in no agenda."""


Task.model_rebuild()
ActivePlan.model_rebuild()
Agenda.model_rebuild()
