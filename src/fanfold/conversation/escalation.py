"""Passing a conversation to a person, and taking it back."""

import json
from collections.abc import Mapping
from typing import Any

from fanfold.abl import compile_template
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.values import get_path, has_value, to_number
from fanfold.abl.program import Escalate, HumanRouting
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.outcomes import Escalating
from fanfold.conversation.state.thread import Escalation, State
from fanfold.engine.codec import describe
from fanfold.engine.event_fields import redact_record
from fanfold.engine.journal import Outgoing
from fanfold.engine.outcomes import StepFailed
from fanfold.engine.redaction import scrub_json
from fanfold.engine.retry import RetryPolicy
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step

PRIORITIES = ("critical", "high", "medium", "low")
SHORTEST_REASON, LONGEST_REASON = 5, 500
_RETRY = RetryPolicy(max_attempts=2, base_delay=0.2)


def build_escalation(ctx: AgentContext, wish: Escalating) -> Escalation:
    """Put together what a person is told, while the escalating agent's variables are at hand."""
    reason = wish.reason.strip()[:LONGEST_REASON]
    call = Escalation(
        agent=ctx.agent.name,
        reason=reason,
        priority=wish.priority if wish.priority in PRIORITIES else "medium",
        transfer=wish.transfer,
        trigger=wish.trigger,
        tags=list(wish.tags),
    )
    if not wish.transfer:
        call.confirmation = ctx.line("escalation_marked")
        return call
    call.context = _context(ctx)
    if (entry := _routing(ctx)) is not None:
        keys = ("connection", "queue", "skills", "priority", "post_agent", "metadata")
        call.routing = {key: _rendered(getattr(entry, key), ctx.env()) for key in keys}
        if entry.priority and (rank := to_number(call.routing["priority"])) is not None:
            call.routing["priority"] = rank
    call.confirmation = ctx.line("escalation_format", reason=reason, priority=call.priority)
    return call


def urgency(call: Escalation | None) -> int | None:
    return None if call is None else PRIORITIES.index(call.priority)


def most_urgent(*calls: Escalation | None) -> Escalation | None:
    made = [call for call in calls if call is not None]
    return min(made, key=lambda c: (PRIORITIES.index(c.priority), not c.transfer), default=None)


async def escalate(ctx: AgentContext, state: State, call: Escalation) -> bool:
    """Raise the turn's one escalation. If it fails, the agent stays in charge."""
    if call.transfer and len(call.reason) < SHORTEST_REASON:
        ctx.emit(events.escalation_rejected, reasonCode="INVALID_ESCALATION_REASON")
        ctx.say(ctx.line("escalation_failed"))
        return False
    connection = call.routing.get("connection", "")
    transfers = call.transfer and connection in ctx.services.connections
    ctx.emit(
        events.escalation,
        agent=call.agent,
        reason=call.reason,
        priority=call.priority,
        context=call.context,
        remaining=call.remaining,
    )
    ctx.emit(
        events.escalation_triggered,
        agent=call.agent,
        reason=call.reason,
        priority=call.priority,
        hasAgentTransfer=transfers,
    )
    if call.transfer:
        call.task = f"task_{ctx.scope.seed()[:12]}"
    if transfers:
        told = call.model_dump(
            include={"agent", "reason", "priority", "tags", "context", "remaining"}
        )
        routing = {key: call.routing[key] for key in ("queue", "skills", "priority", "metadata")}
        history = [said.model_dump() for said in ctx.thread.history]
        transcript = redact_record(history, ctx.scope.sensitive.redact)
        payload = _payload(ctx, call, "escalation", **told, routing=routing, transcript=transcript)
        if not await _send(ctx, ctx.scope.next(connection), connection, payload):
            ctx.emit(events.escalation_rejected, reasonCode="TRANSFER_FAILED")
            _rest_trigger(state, call)
            ctx.say(ctx.line("escalation_failed"))
            return False
        ctx.emit(events.agent_transfer_initiated, provider=connection, queue=call.routing["queue"])
    state.escalation, call.run = call, ctx.scope.run.id
    # After another request's answer, silence would pass for an answer to this one too.
    if call.transfer or not ctx.reply.lines or ctx.ledger.having("answered"):
        ctx.say(call.confirmation)
    return True


class CustomerMessage:
    """What a customer writes while a person has the conversation.

    `unsent` holds it until its connection has taken it. What is still there when the turn ends,
    however it ends, goes into the outbox.
    """

    def __init__(self, ctx: AgentContext, call: Escalation, files: list[dict[str, str]]) -> None:
        self._ctx, self._call = ctx, call
        self._files = {"attachments": files} if files else {}
        self._connection = name = call.routing.get("connection", "")
        connected = call.task and name in ctx.services.connections
        self._scope = ctx.scope.next(name) if connected else None

    @property
    def unsent(self) -> Outgoing | None:
        if self._scope is None:
            return None
        shown = scrub_json(describe(self._payload()))
        return Outgoing(self._scope.idempotency_key, self._connection, shown)

    def _payload(self) -> dict[str, Any]:
        ctx = self._ctx
        text = ctx.scope.sensitive.redact(ctx.turn_input)
        return _payload(ctx, self._call, "message", text=text, **self._files)

    async def pass_on(self) -> None:
        ctx, call = self._ctx, self._call
        if self._scope is not None:
            payload = self._payload()
            behind = await ctx.services.store.undelivered([payload["conversation"]])
            if not behind and await _send(ctx, self._scope, self._connection, payload):
                self._scope = None
            else:
                ctx.emit(events.escalation_message_kept, provider=self._connection)
        if not call.answered:
            ctx.say(ctx.line("escalation_waiting"))


def resolve(ctx: AgentContext, state: State, call: Escalation, decision: str | None) -> None:
    """The person is done. A conversation that was only marked goes back to its agent."""
    agent = ctx.services.program.agents.get(call.agent)
    rules = agent.escalation.on_human_complete if agent and agent.escalation else ()
    env = ctx.env(decision=decision)
    action = next((rule.action for rule in rules if rule.when.holds(env)), "continue")
    post_agent = call.routing.get("post_agent", "end") if call.transfer else "return"
    ctx.emit(events.escalation_resolved, decision=decision, action=action, postAgent=post_agent)
    state.escalation, state.completed = (
        None,
        post_agent == "end" and not (rules and not call.routing),
    )
    _rest_trigger(state, call)


def _context(ctx: AgentContext) -> dict[str, Any]:
    env, context = ctx.env(), {}
    for item in ctx.agent.escalation.context if ctx.agent.escalation else ():
        context[item.name] = (
            item.template.render(env) if item.template else get_path(env.variables, item.name)
        )
        if item.include:
            context |= {name: get_path(env.variables, name) for name in item.include}
            if context[item.name] is None:
                del context[item.name]
    if absent := [name for name, value in context.items() if not has_value(value)]:
        ctx.emit(events.escalation_context_missing, fields=absent)
    return {name: value for name, value in context.items() if name not in absent}


def _routing(ctx: AgentContext) -> HumanRouting | None:
    entries = ctx.agent.escalation.routing if ctx.agent.escalation else ()
    for index, entry in enumerate(entries):
        holds = entry.when is None or entry.when.holds(ctx.env())
        condition = entry.when.source if entry.when else None
        ctx.emit(
            events.escalation_routing_check,
            index=index,
            id=entry.id,
            condition=condition,
            result=holds,
        )
        if holds:
            return entry
    if entries:
        ctx.emit(events.escalation_routing_no_match, reasonCode="NO_ROUTING_ENTRY_MATCHED")
    return None


def _rendered(value: Any, env: Env) -> Any:
    match value:
        case str():
            return compile_template(value).render(env)
        case Mapping():
            return {key: _rendered(item, env) for key, item in value.items()}
        case list() | tuple():
            return [_rendered(item, env) for item in value]
    return value


def _rest_trigger(state: State, call: Escalation) -> None:
    """Its trigger is still true, and would otherwise fire again on the very next message."""
    for thread in state.thread.walk():
        resting = thread.progress.resting_triggers
        if thread.agent == call.agent and call.trigger is not None and call.trigger not in resting:
            resting.append(call.trigger)


def _payload(ctx: AgentContext, call: Escalation, type: str, **data: Any) -> dict[str, Any]:
    run = ctx.scope.run
    return {
        "type": type,
        "task": call.task,
        "conversation": run.claim.spec.conversation,
        "user_id": run.caller.user_id,
        **data,
    }


async def _send(ctx: AgentContext, place: Scope, name: str, payload: dict[str, Any]) -> bool:
    """Deliver at least once: the receiver can tell a repeat by its `idempotency_key`."""

    async def work(scope: Scope) -> None:
        shown = json.loads(scrub_json(describe(payload)))
        await ctx.services.connections[name](shown | {"idempotency_key": scope.idempotency_key})

    timeout = ctx.settings.runtime.tool_timeout
    step = Step[None]("transfer", retry=_RETRY, timeout=timeout, side_effects=True, idempotent=True)
    try:
        await step.run(place, work, payload)
    except StepFailed:
        return False
    return True


def escalating(ctx: AgentContext, target: Escalate, why: str, *, transfer: bool) -> Escalating:
    reason = target.reason.render(ctx.env()).strip() if target.reason else ""
    return Escalating(reason or why, target.priority, transfer)
