"""A reasoning pass: the model and its tools, round after round, until it has an answer."""

from collections.abc import Callable

from fanfold.conversation.activation import Activation
from fanfold.conversation.agents import confirmation
from fanfold.conversation.agents.completion import true_rule
from fanfold.conversation.agents.faults import Fault, recover
from fanfold.conversation.agents.guarding import block
from fanfold.conversation.agents.model import bounded, converse, history_messages
from fanfold.conversation.agents.moves import Move
from fanfold.conversation.agents.prompts import paragraphs, step_prompt, system_prompt
from fanfold.conversation.agents.rounds import Round
from fanfold.conversation.agents.toolbox import Toolbox
from fanfold.conversation.outcomes import Waiting
from fanfold.conversation.router import Retry
from fanfold.conversation.rules.guardrails import check_guardrails, may_stream
from fanfold.conversation.rules.verdicts import Blocked, Reask
from fanfold.engine.outcomes import StepFailed
from fanfold.models.protocol import Message, Prompt, Reply


async def reason(box: Toolbox) -> str | Move:
    """The model's answer, guarded but not yet said, or what ended the pass before it had one.

    The answer is empty if a COMPLETE rule has come true, or an error was handled and skipped.
    """
    return await _Pass(box).run()


def is_paused(act: Activation) -> bool:
    """Whether a pass stands still for the customer's approval of its calls."""
    return bool(act.thread.progress.exchange)


class _Pass:
    def __init__(self, box: Toolbox) -> None:
        self.act = box.act
        self.box = box
        self.exchange: list[Message] = []
        self.reasks = 0
        self.streamed = False

    async def run(self) -> str | Move:
        act, step = self.act, self.box.step
        if is_paused(act) and (move := await self._resume()):
            return move
        most = step.max_turns if step else act.agent.execution.max_iterations
        rounds = 0
        while rounds < most + self.reasks:
            rounds += 1
            try:
                reply = await converse(act, self._prompt(), on_text=self._stream())
            except StepFailed as error:
                code, why = error.failure.code, error.failure.message
                return await self._fail(Fault("llm_error", code, why, code == "timeout"))
            self.exchange.append(reply.to_message())
            ended = await (self._call(reply) if reply.tool_calls else self._judge(reply))
            if ended is not None:
                return ended
        why = f"the model had no answer after {most} rounds"
        return await self._fail(
            Fault("unknown_error", "max_iterations", why, advice=act.line("max_iterations"))
        )

    def _prompt(self) -> Prompt:
        act, box = self.act, self.box
        system = paragraphs(
            system_prompt(act),
            step_prompt(act, box.step) if box.step else "",
            box.briefing(),
            act.router.instructions(),
        )
        return Prompt(system, [*history_messages(act), *bounded(self.exchange)], box.specs())

    def _stream(self) -> Callable[[str], None] | None:
        act, agent = self.act, self.act.agent
        replaced = any(rule.respond or agent.constraints for rule in agent.complete)
        sure = not (replaced and self.box.completes) and may_stream(act) and act.router.may_stream()
        on_text = act.voice.stream() if sure else None
        self.streamed = on_text is not None
        return on_text

    async def _call(self, reply: Reply) -> str | Move:
        act = self.act
        if self.streamed:  # the customer has read it, so it is part of the reply
            act.say(reply.text)
        round = Round(self.box)
        self.exchange += await round.run(reply.tool_calls, "" if self.streamed else reply.text)
        if round.move is not None:
            confirmation.withdraw(act, "the round ended first")
            return round.move
        if act.thread.progress.pending:
            return self._pause()
        rule = true_rule(act) if round.wrote and self.box.completes else None
        return "" if rule and rule.respond else None

    async def _judge(self, reply: Reply) -> str | Move:
        act = self.act
        if not reply.text.strip():
            why = f"the model gave no answer (it finished with: {reply.finish})"
            if self._may_be_silent(reply):
                return ""
            return await self._fail(Fault("llm_error", "empty_reply", why))
        review = act.router.review(reply.text)
        if isinstance(review, Retry):
            self.exchange.append(Message("user", review.reminder))
            return None
        if review is not None:
            return review
        verdict = await check_guardrails(act, "output", reply.text, reasks=self.reasks)
        if isinstance(verdict, Reask):
            self.reasks += 1
            self.exchange.append(Message("user", verdict.instruction))
            return None
        return block(act, verdict) if isinstance(verdict, Blocked) else str(verdict.content)

    def _may_be_silent(self, reply: Reply) -> bool:
        """A COMPLETE rule may speak instead, and a step may be there to decide, not to talk."""
        if self.box.completes and true_rule(self.act):
            return True
        step = self.box.step
        decides = step is not None and (step.gather or step.exit_when or len(self.exchange) > 1)
        return bool(decides) and reply.finish == "stop"

    async def _fail(self, fault: Fault) -> str | Move:
        if salvaged := await self.act.router.salvage():
            return salvaged
        return await recover(self.act, fault) or ""

    def _pause(self) -> Waiting:
        self.act.thread.progress.exchange = [each.to_dict() for each in bounded(self.exchange)]
        return confirmation.ask_pending(self.act)

    async def _resume(self) -> Move:
        """Run the calls that now have an answer. The model goes on once all have one."""
        act, progress, tools = self.act, self.act.thread.progress, self.act.agent.tools
        if any(pending.tool not in tools for pending in progress.pending):
            confirmation.withdraw(act, "the tool is no longer declared")
            return None
        answered = {
            pending.call or "": confirmation.answered(act, tools[pending.tool], pending)
            for pending in list(progress.pending)
            if pending.approved is not None
        }
        round = Round(self.box)
        await round.finish(answered)
        stored = map(Message.from_dict, progress.exchange)
        self.exchange = [round.results.get(each.tool_call_id or "", each) for each in stored]
        if round.move is not None or not progress.pending:
            confirmation.withdraw(act, "the round ended first")
            return round.move
        for call in answered.values():
            done = act.line(
                "tool_confirmation_done", action=confirmation.action_words(call.tool.name)
            )
            act.say(done if call.fault is None else call.fault.line or act.line("error_default"))
        return self._pause()
