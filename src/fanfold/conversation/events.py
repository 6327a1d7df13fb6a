"""The types and fields of the events that a turn can store, beside the engine's own.

`engine/event_types.py` says how to read a declaration.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from fanfold.engine import event_types
from fanfold.engine.event_types import Declaration, EventType, Fields


class AgentEventType(Declaration[Fields]):
    """An event for `AgentContext.trace`, which names the agent."""

    common = ("agent",)


class RequestEventType(Declaration[Fields]):
    """An event for `AgentContext.trace_request`, which names the request and its target."""

    common = ("request", "target")


# A turn.


@EventType
def attachment_unused(*, count: int) -> None: ...
@EventType
def conversation_restarted(*, reason: str) -> None: ...
@AgentEventType
def session_expired(*, idleSeconds: float) -> None: ...
@AgentEventType
def dsl_on_start() -> None: ...
@AgentEventType
def dsl_on_start_branch(
    *, matched: bool, index: int = ..., condition: str | None = ...
) -> None: ...
@AgentEventType
def dsl_on_start_handoff(
    *,
    to: str,
    outcome: Literal["blocked", "executed"],
    reason: str = ...,
    activation: str = ...,
    startMode: Literal["lazy", "eager"] = ...,
) -> None: ...
@AgentEventType
def hook(*, name: str) -> None: ...
@AgentEventType
def log(*, level: str, message: str) -> None: ...
@AgentEventType
def action_pressed(*, id: str | None, handled: bool) -> None: ...
@AgentEventType
def context_set(*, saved: Sequence[str], refused: Sequence[str]) -> None: ...
@AgentEventType
def rich_content(*, text: str, formats: Mapping[str, object], voice: object) -> None: ...
@AgentEventType
def rich_content_withheld(*, formats: Sequence[str], reason: str) -> None: ...
@AgentEventType
def agent_complete(*, rule: str | None, terminal: bool) -> None: ...
@AgentEventType
def agent_error(*, kind: str, code: str | None, error: str) -> None: ...
@AgentEventType
def error_handled(*, kind: str, code: str | None, error: str, then: str) -> None: ...
@AgentEventType
def expression_error(*, source: str, error: str) -> None: ...


# Reading a message.


@AgentEventType
def message_read(*, source: str, moves: Sequence[Mapping[str, object]]) -> None: ...
@AgentEventType
def reading_fallback(
    *, error: str = ..., discarded: int = ..., refused: Sequence[str] = ...
) -> None: ...
@EventType
def answer_ambiguous(*, targets: Sequence[str]) -> None: ...
@EventType
def pipeline_classifier_unavailable(*, reason: str, error: str | None) -> None: ...
@EventType
def pipeline_classify(
    *,
    intents: Sequence[Mapping[str, object]],
    relationship: str | None,
    source: str,
    sure: bool,
    cause: str | None,
) -> None: ...
@EventType
def pipeline_intent_bridge(*, source: str, pattern: str, category: str) -> None: ...
@EventType
def pipeline_routing_resolve(
    *, routes: Sequence[Mapping[str, object]], relationship: str | None
) -> None: ...
@EventType
def pipeline_tiered_action(*, tier: str, reason: str) -> None: ...


# Gathering fields.


@AgentEventType
def gather_extraction(
    *, values: Mapping[str, object], corrected: Sequence[str], rejected: Mapping[str, object]
) -> None: ...
@AgentEventType
def gather_fallback(*, error: str) -> None: ...
@AgentEventType
def gather_source_refused(*, field: str, sources: Sequence[str]) -> None: ...
@AgentEventType
def correction_invalidation(
    *, correctedFields: Sequence[str], invalidatedFields: Sequence[str]
) -> None: ...
@AgentEventType
def validation_skipped(*, field: str) -> None: ...
@AgentEventType
def unknown_timezone(*, timezone: str) -> None: ...
@AgentEventType
def lookup_validation_failed(
    *, field: str, table: str | None, value: object, error: str | None
) -> None: ...
@AgentEventType
def lookup_fuzzy_confirmation_requested(
    *, field: str, table: str | None, suggested: object, score: float
) -> None: ...
@AgentEventType
def lookup_fuzzy_accepted(*, field: str, table: str | None, value: object) -> None: ...
@AgentEventType
def lookup_fuzzy_rejected(*, field: str, table: str | None, value: object) -> None: ...


# Flows.


@AgentEventType
def flow_step(*, step: str, previous: str | None) -> None: ...
@AgentEventType
def flow_branch(*, step: str, of: str, condition: str | None) -> None: ...
@AgentEventType
def flow_check_failed(*, step: str, condition: str) -> None: ...
@AgentEventType
def flow_attempts_exhausted(*, step: str, attempts: int) -> None: ...
@AgentEventType
def flow_restarted(*, step: str, reason: str) -> None: ...
@AgentEventType
def flow_result_unknown(*, tool: str) -> None: ...
@AgentEventType
def flow_parallel(*, step: str, outcome: str, completedCount: int, failedCount: int) -> None: ...
@AgentEventType
def reasoning_skipped(*, step: str, reason: str) -> None: ...
@AgentEventType
def await_attachment(
    *, step: str, outcome: str, attachment: str | None = ..., unusedCount: int = ...
) -> None: ...
@AgentEventType
def digression(*, step: str, intent: str | None, queued: bool) -> None: ...
@AgentEventType
def digression_unclassified(*, error: str) -> None: ...
@AgentEventType
def sub_intent(
    *, matched: bool, intent: str | None, detectionMode: str, classifierConfidence: None
) -> None: ...


# Tools.


@AgentEventType
def pipeline_tool_filter(
    *, offered: Sequence[str], hidden: Sequence[str], error: str = ...
) -> None: ...
@AgentEventType
def tool_refused(*, tool: str = ..., code: str, reason: str = ..., count: int = ...) -> None: ...
@AgentEventType
def tool_failed(*, tool: str, code: str) -> None: ...
@AgentEventType
def tool_confirmation_requested(*, tool: str, question: str) -> None: ...
@AgentEventType
def tool_confirmation(*, question: str, approved: bool) -> None: ...
@AgentEventType
def tool_confirmation_expired(*, tool: str, question: str) -> None: ...
@AgentEventType
def tool_confirmation_withdrawn(*, tool: str, reason: str) -> None: ...


# Rules.


@AgentEventType
def constraint_warning(*, kind: str, condition: str, message: str | None) -> None: ...
@AgentEventType
def constraint_violation(*, kind: str, condition: str, count: int, exhausted: bool) -> None: ...
@AgentEventType
def guardrail_violation(*, guardrail: str, kind: str, action: str) -> None: ...
@AgentEventType
def guardrail_skipped(*, guardrail: str, kind: str, reason: str) -> None: ...
@AgentEventType
def guardrail_error(*, guardrail: str, kind: str, reason: str) -> None: ...


# Memory.


@AgentEventType
def memory_recall(*, on: str, loaded: Sequence[str], instructs: bool) -> None: ...
@AgentEventType
def memory_remember(
    *, path: str, stored: bool, operation: str = ..., ttl: float | None = ..., reason: str = ...
) -> None: ...
@EventType
def memory_error(
    *,
    agent: str = ...,
    path: str = ...,
    error: str = ...,
    target: str = ...,
    fields: Sequence[str] = ...,
    reason: str = ...,
) -> None: ...


# The guards of routes.


@EventType
def availability_refused(
    *, target: str, condition: str | None, result: bool, whenOutcome: str
) -> None: ...
@EventType
def handoff_condition_check(
    *,
    target: str,
    condition: str | None,
    result: bool,
    whenOutcome: str,
    evaluatedContext: Mapping[str, object],
) -> None: ...
@EventType
def constraint_check(
    *,
    target: str,
    condition: str | None,
    result: bool,
    whenOutcome: str,
    evaluatedContext: Mapping[str, object],
) -> None: ...
@EventType
def route_condition_unresolved(
    *,
    target: str,
    condition: str | None,
    result: bool,
    whenOutcome: str,
    evaluatedContext: Mapping[str, object],
) -> None: ...
@EventType
def routing_arguments_refused(*, target: str, fields: Sequence[str]) -> None: ...
@EventType
def routing_retry(*, attempt: int, text: str) -> None: ...


# Plans.


@EventType
def intent_dropped(*, request: str, confidence: float | None, reason: str) -> None: ...
@EventType
def plan_held(*, field: str, requests: Sequence[str]) -> None: ...
@EventType
def multi_intent_flow_detected(
    *, intents: Sequence[Mapping[str, object]], relationship: str | None, word: str | None
) -> None: ...
@EventType
def multi_intent_graph_invalid(*, reason: str, needs: Sequence[Sequence[int]]) -> None: ...
@EventType
def multi_intent_plan_built(
    *,
    strategy: str,
    declaredStrategy: str,
    relationship: str | None,
    targets: Sequence[str | None],
    source: str,
    reason: str,
) -> None: ...
@RequestEventType
def multi_intent_target_resolved() -> None: ...
@RequestEventType
def multi_intent_disambiguate_choice(*, index: int) -> None: ...
@RequestEventType
def multi_intent_queued() -> None: ...
@RequestEventType
def multi_intent_queue_seeded(*, requests: Sequence[str]) -> None: ...
@RequestEventType
def multi_intent_queue_surfaced() -> None: ...
@RequestEventType
def multi_intent_queue_accepted() -> None: ...
@RequestEventType
def multi_intent_queue_declined() -> None: ...
@RequestEventType
def multi_intent_queue_retired(*, reasonCode: str) -> None: ...
@EventType
def multi_intent_sequential_task_start(*, target: str) -> None: ...
@EventType
def multi_intent_sequential_task_complete(*, target: str, failedCount: int) -> None: ...
@EventType
def multi_intent_sequential_task_failed(*, target: str, failedCount: int) -> None: ...
@EventType
def multi_intent_sequential_executed(*, targets: Sequence[str]) -> None: ...
@EventType
def multi_intent_parallel_executed(*, targets: Sequence[str]) -> None: ...
@EventType
def parallel_handoffs_to_fan_out(*, targets: Sequence[str]) -> None: ...
@EventType
def fan_out_child_created(*, target: str, ignored: Sequence[str]) -> None: ...
@EventType
def fan_out_task_complete(
    *, target: str, status: str, error: str | None, durationMs: float, failedTools: Sequence[str]
) -> None: ...
@EventType
def variable_clash(*, variable: str, targets: Sequence[str], kept: str) -> None: ...


# Handoffs and delegates.


@EventType
def handoff(
    *,
    to: str,
    context: Mapping[str, object],
    returnExpected: bool,
    reasonCode: str,
    skipped: Sequence[str],
) -> None: ...
@EventType
def handoff_context_set_applied(*, fields: Sequence[str]) -> None: ...
@EventType
def handoff_context_pass_resolved(*, fields: Sequence[str]) -> None: ...
@EventType
def handoff_context_seed(
    *, seededFields: Sequence[str], remainingWaitingFields: Sequence[str]
) -> None: ...
@EventType
def handoff_completed(
    *, target: str, outcome: str, durationMs: float, cause: str | None, code: str | None
) -> None: ...
@EventType
def handoff_return_handler(
    *,
    target: str,
    mappedFields: Sequence[str],
    setFields: Sequence[str],
    clearedFields: Sequence[str],
    skipped: Sequence[str],
) -> None: ...
@EventType
def thread_return(*, target: str, to: str) -> None: ...
@EventType
def resume_intent(
    *,
    resumeWith: str | None = ...,
    resumeMessage: str | None = ...,
    resumeMessageSource: str = ...,
    reasonCode: str = ...,
) -> None: ...
@EventType
def delegate_start(*, target: str, purpose: str | None, skipped: Sequence[str]) -> None: ...
@EventType
def delegate_complete(
    *, target: str, success: bool, error: str | None = ..., result: object = ...
) -> None: ...
@EventType
def delegate_cancellation_grace(*, target: str) -> None: ...
@EventType
def delegate_return_contract_unsatisfied(*, target: str, fields: Sequence[str]) -> None: ...
@EventType
def delegate_return_mapping(*, field: str, variable: str, action: str) -> None: ...
@EventType
def a2a_invocation_envelope(*, contextKeys: Sequence[str]) -> None: ...
@EventType
def a2a_cancel_requested(*, target: str, task: str, error: str = ..., state: str = ...) -> None: ...


# Escalation.


@AgentEventType
def escalation_trigger_check(*, condition: str, outcome: str) -> None: ...
@EventType
def escalation_offered(*, misses: int) -> None: ...
@EventType
def escalation(
    *,
    agent: str,
    reason: str,
    priority: str,
    context: Mapping[str, object],
    remaining: Sequence[str],
) -> None: ...
@EventType
def escalation_triggered(
    *, agent: str, reason: str, priority: str, hasAgentTransfer: bool
) -> None: ...
@EventType
def escalation_rejected(*, agent: str = ..., reasonCode: str) -> None: ...
@EventType
def escalation_context_missing(*, fields: Sequence[str]) -> None: ...
@EventType
def escalation_routing_check(
    *, index: int, id: str | None, condition: str | None, result: bool
) -> None: ...
@EventType
def escalation_routing_no_match(*, reasonCode: str) -> None: ...
@EventType
def agent_transfer_initiated(*, provider: str, queue: str | None) -> None: ...
@EventType
def escalation_message_kept(*, provider: str) -> None: ...
@EventType
def human_message(*, text: str) -> None: ...
@EventType
def escalation_resolved(
    *, decision: str | None, action: str | None, postAgent: str | None
) -> None: ...


EVENT_TYPES: Mapping[str, Declaration[...]] = {
    each.name: each
    for each in (*vars(event_types).values(), *globals().values())
    if isinstance(each, Declaration)
}
"""Every event's declaration by its type, the engine's and the pipelines' included."""
