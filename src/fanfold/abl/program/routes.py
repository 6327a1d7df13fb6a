"""An agent's intents and routes. Times are in seconds."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from fanfold.abl.expressions.compiled import Condition, Template
from fanfold.abl.expressions.values import Json
from fanfold.abl.program.actions import Priority, Respond, Set
from fanfold.abl.record import Position, empty, record
from fanfold.common.strategies import MultiIntentStrategy

ResumeWith: TypeAlias = Literal[
    "original_handoff_utterance",
    "latest_child_user_utterance",
    "latest_session_user_utterance",
    "forwarded_return_message",
]


@record
class Intent:
    name: str
    at: Position
    description: str = ""


@record
class OnFailure:
    action: Literal["continue", "respond", "escalate"] = "continue"
    message: Template | None = None


@record
class History:
    mode: Literal["full", "auto", "none", "summary_only", "last_n"] = "full"
    count: int | None = None


@record
class Grant:
    path: str
    access: Literal["read", "readwrite"] = "read"


@record
class Remote:
    endpoint: str | None = None
    protocol: str = "a2a"
    asynchronous: bool = False
    timeout: float | None = None


@record
class ReturnHandler:
    name: str
    respond: Respond | None = None
    clear: tuple[str, ...] = ()
    resume_intent: bool = False


@record
class OnReturn:
    action: Literal["continue", "resume_intent"] = "continue"
    """`resume_intent` too if the handler asks for it."""
    handler: ReturnHandler | None = None
    resume_with: ResumeWith | None = None
    map: Mapping[str, str] = empty()
    """The child's field to the parent's variable."""
    sets: tuple[Set, ...] = ()


@record
class HandoffRoute:
    target: str
    at: Position
    when: Condition | None = None
    enabled_when: Condition | None = None
    returns: bool = False
    passes: tuple[str, ...] = ()
    summary: Template | None = None
    history: History = History()
    sets: tuple[Set, ...] = ()
    grants: tuple[Grant, ...] = ()
    on_return: OnReturn | None = None
    on_failure: OnFailure | None = None
    remote: Remote | None = None


@record
class DelegateRoute:
    target: str
    at: Position
    when: Condition | None = None
    enabled_when: Condition | None = None
    purpose: Template | None = None
    input: Mapping[str, str] = empty()
    """The child's field to a dotted path in the caller."""
    returns: Mapping[str, str] = empty()
    """The child's field to the caller's variable, or to a type if `returns_schema`."""
    returns_schema: bool = False
    use_result: str = "delegate_result"
    timeout: float | None = None
    grants: tuple[Grant, ...] = ()
    on_failure: OnFailure | None = None
    remote: Remote | None = None


Route: TypeAlias = HandoffRoute | DelegateRoute


@record
class MultiIntent:
    """The MULTI_INTENT settings.

    None stands for a key that is not written, so that project defaults can fill it.
    """

    enabled: bool | None = None
    strategy: MultiIntentStrategy | None = None
    unknown_relationship_strategy: Literal["parallel", "sequential", "disambiguate"] | None = None
    max_intents: int | None = None
    confidence_threshold: float | None = None
    queue_max_age: float | None = None
    advance_on_primary_response: bool | None = None


@record
class Pipeline:
    """EXECUTION.pipeline, flattened. None stands for a key that is not written."""

    enabled: bool | None = None
    mode: Literal["parallel", "sequential"] | None = None
    short_circuit: bool | None = None
    confidence_threshold: float | None = None
    tool_filter: bool | None = None
    max_tools: int | None = None
    keyword_veto: bool | None = None
    veto_keywords: tuple[str, ...] | None = None
    intent_bridge: bool | None = None
    programmatic_threshold: float | None = None
    guided_threshold: float | None = None
    out_of_scope_decline: bool | None = None
    multi_intent_signal: bool | None = None
    parent_return_min_confidence: float | None = None


@record
class Trigger:
    when: Condition
    reason: Template | None = None
    priority: Priority = "medium"
    tags: tuple[str, ...] = ()
    sets: tuple[Set, ...] = ()


@record
class HumanContext:
    name: str
    template: Template | None = None
    include: tuple[str, ...] = ()


@record
class HumanRouting:
    id: str | None = None
    when: Condition | None = None
    connection: str | None = None
    queue: str | None = None
    skills: tuple[str, ...] = ()
    priority: str | None = None
    post_agent: Literal["end", "return"] = "end"
    metadata: Mapping[str, Json] = empty()
    """`metadata`, `voice` and any free key."""


@record
class HumanRule:
    when: Condition
    action: str


@record
class Escalation:
    triggers: tuple[Trigger, ...] = ()
    context: tuple[HumanContext, ...] = ()
    routing: tuple[HumanRouting, ...] = ()
    on_human_complete: tuple[HumanRule, ...] = ()
