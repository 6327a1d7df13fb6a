"""One round of a model's calls: its own tools together, then its routing calls."""

from collections.abc import Mapping, Sequence
from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.conversation import events
from fanfold.conversation.agent import confirmation
from fanfold.conversation.agent.actions import follow_up
from fanfold.conversation.agent.arguments import BadArgument, coerced, with_defaults
from fanfold.conversation.agent.constraints import enforce
from fanfold.conversation.agent.recovery import recover
from fanfold.conversation.agent.routing_tools import is_routing_call, run_routing_calls
from fanfold.conversation.agent.settled import stop_if_undecidable
from fanfold.conversation.agent.tool_calls import (
    Invocation,
    is_past_approval,
    note_result,
    run_calls,
)
from fanfold.conversation.agent.toolbox import (
    CONTEXT_TOOL,
    RETURN_TOOL,
    Toolbox,
    writable,
    write_context,
)
from fanfold.conversation.agent.triggers import ESCALATE_TOOL, check_triggers, escalate
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import find_handler
from fanfold.conversation.gather.acting import has_side_effects
from fanfold.conversation.gather.extraction import record_fields
from fanfold.conversation.gather.schema import extractable
from fanfold.conversation.llm import cut
from fanfold.conversation.prompts import unmasked
from fanfold.conversation.rules.constraints import check_before_call, check_constraints
from fanfold.conversation.rules.sensitive import hide_values
from fanfold.conversation.state.outcomes import Refused, Returning
from fanfold.conversation.visibility import copies, visible_result
from fanfold.models.protocol import Message, ToolCall
from fanfold.tools.tool import REPEATED

MAX_CALLS = 100
RESULTS_CHARS = 64_000
_MAX_PENDING = 10


class Round:
    """One round of a model's tool calls.

    Every call gets an entry in `results`. `move` is the first thing that ended the pass, and
    `wrote` says that the model has set variables. `acted` has the keys of its side effects.
    """

    def __init__(self, box: Toolbox) -> None:
        self.ctx = box.ctx
        self.box = box
        self.results: dict[str, Message] = {}
        self.move: Transition = None
        self.wrote = False
        self.acted: list[str] = []
        self._acting: list[str] = []

    async def run(self, calls: Sequence[ToolCall], text: str) -> list[Message]:
        ctx = self.ctx
        routing = [call for call in calls if is_routing_call(ctx, call) and call.error is None]
        routed = {call.id for call in routing}
        others = [call for call in calls if call.id not in routed]
        if surplus := others[MAX_CALLS:]:
            ctx.trace(events.tool_refused, code="limit", count=len(surplus))
        for call in surplus:
            self._add_result(call.id, f"Not run: one round may hold {MAX_CALLS} calls.", error=True)
        await self._run_own(others[:MAX_CALLS])
        if routing and self.move is None and not ctx.thread.progress.pending:
            told, self.move = await run_routing_calls(ctx, routing, text)
            for call, result in zip(routing, told, strict=False):
                self._add_result(call.id, result)
        elif routing:
            for call in routing:
                ctx.trace(events.tool_refused, tool=call.name, code="not_started")
        for call in calls:
            if call.id not in self.results:
                self._add_result(call.id, "Not run, as the round ended first.", error=True)
        return [self.results[call.id] for call in calls]

    async def finish(self, invocations: Mapping[str, Invocation]) -> None:
        """Run calls, by their ids, and then take in their results in that order."""
        ctx = self.ctx
        await run_calls(ctx, list(invocations.values()))
        for invocation in invocations.values():
            stop_if_undecidable(ctx, invocation)
        self.acted += [each.key for each in invocations.values() if each.key is not None]
        room = RESULTS_CHARS // max(len(invocations), 2)
        for id, invocation in invocations.items():
            if invocation.fault is None:  # if it was in doubt, it has answered after all
                ctx.routing.untold_doubts.discard(invocation.inputs_digest)
            if invocation.fault is not None and invocation.fault.in_doubt:
                ctx.routing.untold_doubts.add(invocation.inputs_digest)
            elif invocation.tool.store_result:
                ctx.thread.variables[invocation.tool.name] = invocation.result
                note_result(ctx, invocation, [invocation.tool.name])
                hide_values(ctx)
            move = await follow_up(ctx, invocation)
            self._add_result(
                id, cut(_told(ctx, invocation), room), error=invocation.fault is not None
            )
            self.move = self.move or move
        faults = [each.fault for each in invocations.values() if each.fault]
        if blocked := next((fault for fault in faults if fault.code == "blocked"), None):
            self.move = self.move or (
                blocked.failed if blocked.in_doubt else Refused(blocked.reason)
            )
        faults = [fault for fault in faults if fault.in_doubt] or faults
        if handled := next((fault for fault in faults if find_handler(ctx, fault)), None):
            self.move = self.move or await recover(ctx, handled)
        if invocations and ctx.agent.execution.escalation_recheck_after_tools:
            self.move = self.move or check_triggers(ctx)

    async def _run_own(self, calls: Sequence[ToolCall]) -> None:
        """Writes come first, so that constraints judge a call by the values given with it."""
        built_in = {spec.name for spec in self.box.built_in()}
        leaving = built_in & {ESCALATE_TOOL, RETURN_TOOL}
        for call in calls:
            if call.arguments is None:
                self._add_result(call.id, call.error or "The arguments did not parse.", error=True)
            elif call.name in built_in - leaving:
                await self._write(call, call.arguments)
        invocations: dict[str, Invocation] = {}
        for call in calls:
            if self.move is None and call.id not in self.results and call.name not in leaving:
                invocations |= self._prepare(call)
        await self.finish(invocations if self.move is None else {})
        for call in calls:
            if self.move is None and call.id not in self.results and call.name in leaving:
                self._leave(call)

    async def _write(self, call: ToolCall, values: Mapping[str, Any]) -> None:
        ctx, box, told = self.ctx, self.box, []
        if call.name == CONTEXT_TOOL:
            names = {field.name for field in extractable(ctx, box.fields)}
            others = {name: value for name, value in values.items() if name not in names}
            told.append(write_context(ctx, writable(ctx, box.step), others))
            values = {name: value for name, value in values.items() if name in names}
            self.wrote = True
        if values or call.name != CONTEXT_TOOL:
            box.extraction = await record_fields(ctx, box.fields, values)
            told.append(box.briefing() or "Saved.")
            self.move = self.move or check_triggers(ctx)
        self._add_result(call.id, " ".join(told).strip() or "Nothing was given to save.")
        self.move = self.move or enforce(ctx, check_constraints(ctx))

    def _prepare(self, call: ToolCall) -> dict[str, Invocation]:
        ctx, tools = self.ctx, self.box.own_tools()
        if (tool := tools.get(call.name)) is None:
            offered = ", ".join(spec.name for spec in self.box.specs()) or "none"
            return self._refuse(call, f"There is no tool {call.name} now. Offered: {offered}.")
        shown = {each.name for each in tool.parameters if not each.hidden}
        given = {name: value for name, value in (call.arguments or {}).items() if name in shown}
        try:
            arguments = coerced(tool, with_defaults(ctx, tool, unmasked(ctx, given)))
        except BadArgument as error:
            return self._refuse(call, f"Not run: {error}.")
        bound = ctx.bound_tool(tool.name)
        if bound is not None and has_side_effects(ctx.services, ctx.agent, tool.name):
            if (same := bound.in_round(arguments)) in self._acting:
                return self._refuse(call, REPEATED, "repeated")
            self._acting.append(same)
        self.move = enforce(ctx, check_before_call(ctx, tool, arguments))
        invocation = Invocation(tool, arguments)
        if not confirmation.needs_confirmation(ctx, tool) or is_past_approval(ctx, invocation):
            return {call.id: invocation}
        if len(ctx.thread.progress.pending) >= _MAX_PENDING:
            return self._refuse(call, f"Not run: only {_MAX_PENDING} calls can await approval.")
        if self.move is None:
            confirmation.suspend(ctx, invocation, call.id)
        return {}

    def _leave(self, call: ToolCall) -> None:
        if call.name == RETURN_TOOL:
            self.move = Returning(self.ctx.message)
        elif isinstance(answer := escalate(self.ctx, call.arguments or {}), str):
            self._add_result(call.id, answer, error=True)
        else:
            self.move = answer

    def _refuse(
        self, call: ToolCall, why: str, code: str = "validation_error"
    ) -> dict[str, Invocation]:
        self.ctx.trace(events.tool_refused, tool=call.name, code=code, reason=why)
        self._add_result(call.id, why, error=True)
        return {}

    def _add_result(self, id: str, text: str, *, error: bool = False) -> None:
        self.results[id] = Message("tool", text, tool_call_id=id, is_error=error)


def _told(ctx: AgentContext, invocation: Invocation) -> str:
    """Only a complaint about the arguments is passed on as it is: the model can mend those."""
    fault = invocation.fault
    if fault is not None and fault.code == "validation_error":
        error = {"code": fault.code, "message": copies(ctx)(fault.reason)}
        return to_text({"success": False, "error": error})
    if fault is not None:
        return to_text(invocation.result)
    return to_text(visible_result(ctx, invocation.tool.name, invocation.value)) or "null"
