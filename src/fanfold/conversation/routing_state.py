"""What routing has done so far in one agent's turn. Plain data, which is not stored."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fanfold.abl.program import Route
from fanfold.conversation.state.outcomes import Failed, Reroute
from fanfold.conversation.state.records import ChildRecord
from fanfold.conversation.state.requests import RequestStatus, TrackedRequest
from fanfold.conversation.state.rich_content import RichContent
from fanfold.conversation.state.thread import Task
from fanfold.intents.request import Detection


@dataclass
class TaskResult:
    """How a task ended. `text` is what the agent said, and `values` the variables that it
    set, less the sensitive and the hidden. `line` replaces the stock line for a failure.

    There is no `record` if the child never started. `returned` is a delegate's result. A child
    that `keeps_floor` is unfinished, and is to get the next message. It `is_first` unless the
    task had begun before.
    """

    task: Task
    status: RequestStatus
    text: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    failure: Failed | None = None
    line: str | None = None
    route: Route | None = None
    record: ChildRecord | None = None
    returned: dict[str, Any] = field(default_factory=dict)
    keeps_floor: bool = False
    is_first: bool = True

    @classmethod
    def failed(cls, task: Task, failure: Failed, text: str = "") -> "TaskResult":
        status: RequestStatus = "refused" if failure.code == "refused" else "failed"
        return cls(task, "timed_out" if failure.timed_out else status, text, failure=failure)

    @property
    def error(self) -> str | None:
        return None if self.failure is None else self.failure.reason

    @property
    def rich(self) -> list[RichContent]:
        return self.record.rich if self.record and self.failure is None else []

    @property
    def duration_ms(self) -> float:
        return 0.0 if self.record is None else self.record.duration_ms

    @property
    def response(self) -> str:
        if self.text or self.failure:
            return self.text
        return json.dumps(self.values, ensure_ascii=False)


@dataclass
class RoutingState:
    untold: list[TaskResult] = field(default_factory=list)
    """Results that the customer has not been told yet."""
    notices: list[str] = field(default_factory=list)
    """Lines about requests that did not run, for the end of the reply."""
    asked_already: list[Task] = field(default_factory=list)
    """Waiting tasks whose question the customer has seen in this turn."""
    deferred: list[TrackedRequest] = field(default_factory=list)
    """Requests that planning left to the agent."""
    hint: str = ""
    """What the model is told of a classification that was not sure enough to route by."""
    taken: set[int | None] = field(default_factory=set)
    """The routes that have run in this turn, so that none fires by itself again."""
    hidden: set[str] = field(default_factory=set)
    """Children that have given this message back."""
    detections: dict[tuple[str, str], Detection] = field(default_factory=dict)
    """By means and message, so that each message is looked at once by each means."""
    memo: dict[object, object] = field(default_factory=dict)
    """What has been worked out about a message's words."""
    started_by_model: int = 0
    """How many tasks the model's calls have started for the message."""
    reminders: int = 0
    """How often the model has written text where a routing call was due."""
    missed: bool = False
    """The message was not understood."""
    handed_over: bool = False
    """A child's thread has taken the agent's place, after accounting for its own calls."""
    own_calls: int = 0
    """How many calls of its own tools the agent has made."""
    failed_tools: list[str] = field(default_factory=list)
    """The tool of each call that has failed, its children's included, handled or not."""
    empty_searches: int = 0
    """How many of its own calls were searches that no article answered."""
    sources: list[str] = field(default_factory=list)
    """The titles of the passages that the reply rests on."""
    unshown: list[RichContent] = field(default_factory=list)
    """The rich content of children who did not speak to the customer themselves."""
    untold_doubts: set[str] = field(default_factory=set)
    """Keys for those that were left or found in doubt, of which nothing has told yet."""
    resumed: Sequence[TrackedRequest] = ()
    """The requests that the message was read as before their detour."""
    served: list[TrackedRequest] = field(default_factory=list)
    """What may be kept of the requests that this turn has answered."""


@dataclass(frozen=True, slots=True)
class Executed:
    """The `results` of the tasks that ran, in the plan's order.

    A `reroute` is a message to route again. With `ends_turn`, a failure has ended the turn for
    the agent's model.
    """

    results: tuple[TaskResult, ...] = ()
    reroute: Reroute | None = None
    ends_turn: bool = False
