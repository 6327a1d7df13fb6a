"""Acting on what guardrails say of a message, a reply or a handoff."""

from fanfold.conversation.activation import Activation
from fanfold.conversation.outcomes import Escalating, Outcome, Refused
from fanfold.conversation.rules.guardrails import check_guardrails
from fanfold.conversation.rules.verdicts import Blocked, Passed


async def screen_input(act: Activation) -> Outcome | None:
    """Run the input guardrails, which may rewrite the message. None lets it through."""
    if act.message is None:
        return None
    verdict = await check_guardrails(act, "input", act.message)
    if isinstance(verdict, Blocked):
        # The message is discarded, so what was asked before it is still open.
        act.thread.questions = act.thread.questions or list(act.asked)
        return block(act, verdict)
    if isinstance(verdict, Passed) and verdict.content != act.message:
        act.turn_input = act.turn_input.replace(act.message, verdict.content)
        act.message = verdict.content
    return None


async def guard_output(act: Activation, text: str) -> str | Escalating:
    """What may be said in place of `text`, which cannot be written again."""
    verdict = await check_guardrails(act, "output", text)
    if isinstance(verdict, Passed):
        return str(verdict.content)
    assert isinstance(verdict, Blocked)
    if not verdict.escalate:
        return verdict.message
    act.say(verdict.message)
    return Escalating(verdict.reason)


async def guard_handoff(act: Activation, text: str) -> Outcome | None:
    verdict = await check_guardrails(act, "handoff", text)
    return block(act, verdict) if isinstance(verdict, Blocked) else None


def block(act: Activation, verdict: Blocked) -> Refused | Escalating:
    act.say(verdict.message)
    return Escalating(verdict.reason) if verdict.escalate else Refused(verdict.reason)
