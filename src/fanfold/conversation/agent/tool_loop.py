"""A reasoning pass: the model and its tools, round after round, until it has an answer."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import replace

from fanfold.conversation.agent import confirmation
from fanfold.conversation.agent.completion import guards_answers, true_rule
from fanfold.conversation.agent.recovery import recover
from fanfold.conversation.agent.routing_tools import (
    Reprompt,
    answer_unrouted,
    lets_text_stand,
    review_text,
    salvage,
)
from fanfold.conversation.agent.tool_round import Round
from fanfold.conversation.agent.toolbox import Toolbox
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.error_handlers import DOUBTED, Fault, say_doubt
from fanfold.conversation.llm import ask_model, bounded, history_messages
from fanfold.conversation.prompts import (
    known_values,
    profiles,
    recalled_instructions,
    reply_so_far,
    system_prompt,
    values_listed,
    with_context,
)
from fanfold.conversation.routing.catalog import result_names
from fanfold.conversation.rules.enforcement import block
from fanfold.conversation.rules.guardrails import check_guardrails, may_stream
from fanfold.conversation.rules.verdicts import Blocked, Reask
from fanfold.conversation.state.outcomes import Answered, Waiting
from fanfold.conversation.visibility import visible, visible_result
from fanfold.engine import reminders
from fanfold.engine.codec import dumps
from fanfold.engine.journal import SideEffect
from fanfold.engine.outcomes import StepFailed
from fanfold.models.protocol import Message, Prompt, Reply

_PROFILES = "[From the application: the instructions for this kind of customer are now these.]"
_RECALLED = "[From the application: further instructions.]"


async def reason(box: Toolbox, early: "Pass | None" = None) -> str | Transition:
    """The model's answer, guarded but not yet said, or what ended the pass before it had one.

    The answer is empty if a COMPLETE rule has come true, or an error was handled and skipped.
    An `early` pass may have begun already.
    """
    ended = await (early or Pass(box)).run()
    # No rule or step may go on from a call in doubt.
    if isinstance(ended, str) and box.ctx.routing.untold_doubts:
        box.ctx.say(ended)
        return DOUBTED
    return ended


def is_paused(ctx: AgentContext) -> bool:
    """Whether a pass stands still for the customer's approval of its calls."""
    return bool(ctx.thread.progress.exchange)


class Pass:
    def __init__(self, box: Toolbox) -> None:
        self.ctx = box.ctx
        self.box = box
        self.exchange: list[Message] = []
        self.unannounced: list[str] = []
        self.reasks = 0
        self.streamed = False
        self.earlier = reminders.Reminder()
        self.known: dict[str, str] = {}
        self.profiles: list[str] = []
        self.instructions: list[str] = []
        self._early: tuple[Prompt, asyncio.Task[Reply]] | None = None

    async def ask_early(self) -> None:
        """Start the first call now. Its reply is neither shown nor acted on before `run`."""
        await self._remind()
        apart, opening = replace(self.ctx, scope=self.ctx.scope.next("early")), self._opening()
        self._early = opening, asyncio.create_task(ask_model(apart, self._prompt(opening)))

    async def aclose(self) -> None:
        """Give up an early call whose reply is not wanted."""
        if self._early is not None:
            self._early[1].cancel()
            await asyncio.gather(self._early[1], return_exceptions=True)

    async def run(self) -> str | Transition:
        ctx, step = self.ctx, self.box.step
        opening, first = self._early or (None, None)
        if opening is None:
            await self._remind()
            if is_paused(ctx) and (move := await self._resume()):
                return move
            await self.box.filter_tools()
            opening = self._opening()
        most, rounds = step.max_turns if step else ctx.agent.execution.max_iterations, 0
        while rounds < most + self.reasks:
            rounds += 1
            try:
                if first is not None and rounds == 1:
                    reply = await first
                else:
                    reply = await ask_model(ctx, self._prompt(opening), on_text=self._stream())
            except StepFailed as error:
                code, why = error.failure.code, error.failure.message
                return await self._fail(Fault("llm_error", code, why, code == "timeout"))
            self.exchange.append(reply.to_message())
            ended = await (self._call(reply) if reply.tool_calls else self._judge(reply))
            if ended is not None:
                return ended
        why = f"the model had no answer after {most} rounds"
        return await self._fail(
            Fault("unknown_error", "max_iterations", why, advice=ctx.line("max_iterations"))
        )

    async def _remind(self) -> None:
        place = self.ctx.scope.next("reminder")
        self.earlier = await reminders.reminder(place, _earlier_calls(self.box))

    def _opening(self) -> Prompt:
        """What every round begins with. Caches and signed reasoning depend on its staying so."""
        ctx, box = self.ctx, self.box
        self.known, self.profiles = known_values(ctx), profiles(ctx)
        self.instructions = recalled_instructions(ctx)
        more = (
            box.briefing(),
            self.earlier.text,
            reply_so_far(ctx) if box.step else ctx.routing.hint,
        )
        messages = with_context(ctx, history_messages(ctx), self.known, *more)
        return Prompt(system_prompt(ctx, *box.rules(), step=box.step), messages)

    def _prompt(self, opening: Prompt) -> Prompt:
        messages = [*opening.messages, *bounded(self.exchange)]
        return Prompt(opening.system, messages, self.box.specs())

    def _add_changes(self, reply: Reply) -> None:
        """Tell of what a round has changed that neither its calls nor their results show."""
        ctx, known = self.ctx, known_values(self.ctx)
        shown = {*result_names(ctx.agent), *(call.name for call in reply.tool_calls)}
        written = {
            (name, dumps(v)) for c in reply.tool_calls for name, v in (c.arguments or {}).items()
        }
        changed = {
            name: text
            for name, text in known.items()
            if text != self.known.get(name) and name not in shown and (name, text) not in written
        }
        if news := values_listed("Values that have changed:", changed):
            last = self.exchange[-1]
            self.exchange[-1] = replace(last, text=f"{last.text}\n\n{news}")
        if (applying := profiles(ctx)) != self.profiles:
            self.exchange.append(
                Message("user", "\n\n".join([_PROFILES, *(applying or ["None."])]))
            )
        if added := [each for each in recalled_instructions(ctx) if each not in self.instructions]:
            self.exchange.append(Message("user", "\n\n".join([_RECALLED, *added])))
        self.known, self.profiles = known, applying
        self.instructions += added

    def _stream(self) -> Callable[[str], None] | None:
        ctx, agent = self.ctx, self.ctx.agent
        replaced = any(rule.respond or agent.constraints for rule in agent.complete)
        sure = not (replaced and self.box.completes) and may_stream(ctx) and lets_text_stand(ctx)
        sure = sure and not guards_answers(ctx)
        on_text = ctx.reply.stream() if sure else None
        self.streamed = on_text is not None
        return on_text

    async def _call(self, reply: Reply) -> str | Transition:
        ctx = self.ctx
        if self.streamed:  # the customer has read it, so it is part of the reply
            ctx.say(reply.text)
        round = Round(self.box)
        self.exchange += await round.run(reply.tool_calls, "" if self.streamed else reply.text)
        self.unannounced += round.acted
        if round.move is not None:
            confirmation.withdraw(ctx, "the round ended first")
            return round.move
        if ctx.thread.progress.pending:
            return self._pause()
        self._add_changes(reply)
        rule = true_rule(ctx) if round.wrote and self.box.completes else None
        return "" if rule and rule.respond else None

    async def _judge(self, reply: Reply) -> str | Transition:
        ctx = self.ctx
        if not reply.text.strip():
            why = f"the model gave no answer (it finished with: {reply.finish})"
            if self._may_be_silent(reply):
                return ""
            return await self._fail(Fault("llm_error", "empty_reply", why))
        if await answer_unrouted(ctx, reply.text):
            return Answered()
        review = review_text(ctx, reply.text)
        if isinstance(review, Reprompt):
            self.exchange.append(Message("user", review.text))
            return None
        if review is not None:
            return review
        verdict = await check_guardrails(ctx, "output", reply.text, reasks=self.reasks)
        if isinstance(verdict, Reask):
            self.reasks += 1
            self.exchange.append(Message("user", verdict.instruction))
            return None
        if isinstance(verdict, Blocked):
            return block(ctx, verdict)
        ctx.scope.side_effects.told(ctx.scope, self.earlier.done)
        return str(verdict.content)

    def _may_be_silent(self, reply: Reply) -> bool:
        """A COMPLETE rule may speak instead, and a step may be there to decide, not to talk."""
        if self.box.completes and true_rule(self.ctx):
            return True
        step = self.box.step
        decides = step is not None and (step.gather or step.exit_when or len(self.exchange) > 1)
        return bool(decides) and reply.finish == "stop"

    async def _fail(self, fault: Fault) -> str | Transition:
        if salvaged := await salvage(self.ctx):
            return salvaged
        in_doubt = self.ctx.scope.side_effects.doubted(self.ctx.scope)
        return await recover(self.ctx, replace(fault, in_doubt=in_doubt)) or ""

    def _pause(self) -> Waiting:
        if self.ctx.routing.untold_doubts:
            say_doubt(self.ctx)
        self.ctx.thread.progress.exchange = [each.to_dict() for each in bounded(self.exchange)]
        self.ctx.thread.progress.unannounced = self.unannounced
        return confirmation.ask_pending(self.ctx)

    async def _resume(self) -> Transition:
        """Run the calls that now have an answer. The model goes on once all have one."""
        ctx, progress, tools = self.ctx, self.ctx.thread.progress, self.ctx.agent.tools
        if any(pending.tool not in tools for pending in progress.pending):
            confirmation.withdraw(ctx, "the tool is no longer declared")
            return None
        answered = {
            pending.call or "": confirmation.answered(ctx, tools[pending.tool], pending)
            for pending in list(progress.pending)
            if pending.approved is not None
        }
        round = Round(self.box)
        await round.finish(answered)
        stored = map(Message.from_dict, progress.exchange)
        self.exchange = [round.results.get(each.tool_call_id or "", each) for each in stored]
        self.unannounced = list(progress.unannounced)
        if round.move is not None or not progress.pending:
            self.unannounced += round.acted
            confirmation.withdraw(ctx, "the round ended first")
            return round.move
        for call in answered.values():
            done = ctx.line(
                "tool_confirmation_done", **confirmation.action_names(ctx, call.tool.name)
            )
            if call.fault is None:
                ctx.say(done)
            elif not call.fault.in_doubt:
                ctx.say(call.fault.line or ctx.line("error_default"))
        return self._pause()


def _earlier_calls(box: Toolbox) -> list[SideEffect]:
    """What an attempt that failed did with the model's tools, less what a model may not see."""
    ctx, calls = box.ctx, []
    guarded = any(rail.kind == "tool_output" for rail in ctx.agent.guardrails)
    for call in ctx.scope.side_effects.left_by(ctx.thread.agent, ctx.scope):
        if (tool := box.own_tools().get(call.tool)) is not None:
            hidden = {each.name for each in tool.parameters if each.hidden}
            shown = {k: v for k, v in json.loads(call.arguments).items() if k not in hidden}
            result = None if guarded else call.result
            if ctx.services.program.hides_values:
                shown = visible(ctx, shown)
                result = result and dumps(visible_result(ctx, call.tool, json.loads(result)))
            calls.append(call._replace(arguments=dumps(shown), result=result))
    return calls
