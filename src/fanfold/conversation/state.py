"""A conversation's state: plain data, stored at the end of each turn.

It is a tree. A thread's agenda holds the threads of the agents that work for it, so the path from
the root to a waiting thread is the stack of agents, and a pause is nothing but this data.
"""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from fanfold.conversation.progress import Progress

Fate: TypeAlias = Literal[
    "answered",
    "failed",
    "timed_out",
    "refused",
    "queued",
    "waiting",
    "dropped",
    "escalated",
    "cancelled",
]
QuestionKind: TypeAlias = Literal["field", "confirmation", "input", "menu", "offer"]
Jump: TypeAlias = dict[str, Any]
"""A place in a flow at which a request starts. Only the flow reads it."""


class Button(BaseModel):
    id: str
    label: str


class Question(BaseModel):
    id: str
    text: str
    kind: QuestionKind
    buttons: list[Button] = []


class Said(BaseModel):
    """A message that the customer sent or saw."""

    role: Literal["user", "assistant"]
    text: str


class Destination(BaseModel):
    """A route, by name, so that it still means something after the agent's file is edited.

    `index` is its place among the agent's routes, and None if a flow names a target that has no
    entry. A `flow` destination is a branch of the agent's own flow, and `target` is its label.
    """

    kind: Literal["handoff", "delegate", "flow"]
    target: str
    index: int | None = None
    returns: bool = True
    jump: Jump | None = None


class Ask(BaseModel):
    """A request on its way, and its line in the ledger. `fate` is None until it has one."""

    text: str
    intent: str | None = None
    confidence: float | None = None
    summary: str = ""
    needs: list[int] = []
    to: Destination | None = None
    arguments: dict[str, Any] = {}
    refusal: str | None = None
    queued_at: float | None = None
    fate: Fate | None = None
    reason: str | None = None


class Task(BaseModel):
    """One agent's share of a plan.

    A `waiting` task has asked the customer something. An `open` one has answered without
    finishing, and gets the next message. `result` is what later tasks are told of it.
    """

    asks: list[Ask]
    to: Destination
    message: str
    needs: list[int] = []
    status: Literal["pending", "waiting", "open", "done", "failed"] = "pending"
    thread: "Thread | None" = None
    result: str = ""
    writes: dict[str, Any] = {}
    authored: bool = False
    return_map: dict[str, str] = {}


class Menu(BaseModel):
    """Options for the customer: several requests, or several `guesses` at a single one."""

    options: list[Ask]
    labels: list[str]
    guesses: bool = False
    paused: bool = False


class Held(BaseModel):
    """Requests that wait for one of the supervisor's own fields."""

    asks: list[Ask]
    relationship: str | None
    source: str
    message: str
    field: str


class Agenda(BaseModel):
    """What an agent has started or promised, beyond this turn.

    `parked` holds unfinished children by name. `ending` says that a request has ended the
    conversation, which takes effect when no other request waits.
    """

    strategy: str = "single"
    tasks: list[Task] = []
    queue: list[Ask] = []
    menu: Menu | None = None
    held: Held | None = None
    parked: dict[str, "Thread"] = {}
    ending: bool = False
    routed: bool = False


class Thread(BaseModel):
    """One agent's side of the conversation.

    `history` is what its model may see of earlier turns, and `briefing` what its caller told it.
    `unseen` names variables that it inherited and that its model is not shown. `came_from` lists
    the agents that handed the conversation over for good, oldest first. While `jump` is set, the
    flow's next run starts there.
    """

    agent: str
    variables: dict[str, Any] = {}
    history: list[Said] = []
    briefing: str = ""
    unseen: list[str] = []
    came_from: list[str] = []
    jump: Jump | None = None
    questions: list[Question] = []
    progress: Progress = Field(default_factory=Progress)
    agenda: Agenda = Field(default_factory=Agenda)

    def open_questions(self) -> Iterator[Question]:
        for task in self.agenda.tasks:
            if task.status == "waiting" and task.thread is not None:
                yield from task.thread.open_questions()
        yield from self.questions


class Escalation(BaseModel):
    """A conversation that is marked for a person. With a `task`, it has been passed to one."""

    agent: str
    reason: str
    priority: str
    task: str | None = None
    post_agent: str = "end"
    context: dict[str, Any] = {}
    remaining: list[str] = []


class State(BaseModel):
    thread: Thread
    started: bool = False
    completed: bool = False
    escalation: Escalation | None = None


Task.model_rebuild()
Agenda.model_rebuild()
