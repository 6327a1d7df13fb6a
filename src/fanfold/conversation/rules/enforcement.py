"""Acting on what guardrails say of a message, a reply or a handoff."""

from fanfold.conversation.context import AgentContext
from fanfold.conversation.moves import Given
from fanfold.conversation.rules.guardrails import check_guardrails
from fanfold.conversation.rules.verdicts import Blocked, Passed
from fanfold.conversation.state.outcomes import Escalating, Outcome, Refused


async def screen_input(ctx: AgentContext) -> Outcome | None:
    """Run the input guardrails, which may rewrite the message. None lets it through."""
    if ctx.message is None:
        return None
    verdict = await check_guardrails(ctx, "input", ctx.message)
    ctx.screened.add(ctx.thread.agent)
    if isinstance(verdict, Blocked):
        # The message is discarded, so what was asked before it is still open.
        ctx.thread.questions = ctx.thread.questions or list(ctx.asked)
        return block(ctx, verdict)
    if isinstance(verdict, Passed) and verdict.content != ctx.message:
        ctx.turn_input = ctx.turn_input.replace(ctx.message, verdict.content)
        ctx.message = verdict.content
        ctx.given = ctx.given and Given(verdict.content, decision=ctx.given.decision)
    return None


async def guard_output(ctx: AgentContext, text: str) -> str | Escalating:
    """What may be said in place of `text`, which cannot be written again."""
    verdict = await check_guardrails(ctx, "output", text)
    if isinstance(verdict, Passed):
        return str(verdict.content)
    assert isinstance(verdict, Blocked)
    if not verdict.escalate:
        return verdict.message
    ctx.say(verdict.message)
    return Escalating(verdict.reason)


async def guard_handoff(ctx: AgentContext, text: str) -> Outcome | None:
    verdict = await check_guardrails(ctx, "handoff", text)
    return block(ctx, verdict) if isinstance(verdict, Blocked) else None


def block(ctx: AgentContext, verdict: Blocked) -> Refused | Escalating:
    ctx.say(verdict.message)
    return Escalating(verdict.reason) if verdict.escalate else Refused(verdict.reason)
