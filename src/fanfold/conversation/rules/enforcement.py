"""Acting on what guardrails say of a message, a reply or a handoff."""

from collections.abc import Mapping, Sequence

from fanfold.abl.expressions.compiled import MESSAGE_NAMES
from fanfold.abl.expressions.values import Json, get_path
from fanfold.conversation.context import AgentContext
from fanfold.conversation.moves import Given
from fanfold.conversation.rules.guardrails import (
    GuardrailTest,
    check_guardrails,
    guardrail_tests,
    run_tests,
)
from fanfold.conversation.rules.verdicts import Blocked, Passed
from fanfold.conversation.state.outcomes import Escalating, Outcome, Refused

_CONTENT = frozenset({*MESSAGE_NAMES, "text", "output", "response"})


def checked_values(ctx: AgentContext) -> dict[str, list[Json]]:
    """Return, by input guardrail, the values that its `check` reads besides the message, if any."""
    found: dict[str, list[Json]] = {}
    for rail in (test.rail for test in guardrail_tests(ctx, "input")):
        for path in rail.check.paths if rail.check and not rail.asks_a_model else ():
            if path.partition(".")[0] not in _CONTENT:
                found.setdefault(rail.name, []).append(get_path(ctx.env().variables, path))
    return found


async def screen_input(ctx: AgentContext) -> Outcome | None:
    """Run the input guardrails, which may rewrite the message. None lets it through."""
    return await _screen(ctx, guardrail_tests(ctx, "input"))


async def screen_input_again(ctx: AgentContext, seen: Mapping[str, list[Json]]) -> Outcome | None:
    """Run only the checks whose `checked_values` are no longer those that they have `seen`."""
    changed = {name for name, values in checked_values(ctx).items() if values != seen.get(name)}
    checks = (test for test in guardrail_tests(ctx, "input") if not test.rail.asks_a_model)
    return await _screen(ctx, [test for test in checks if test.rail.name in changed])


async def _screen(ctx: AgentContext, tests: Sequence[GuardrailTest]) -> Outcome | None:
    if ctx.message is None:
        return None
    verdict = await run_tests(tests, ctx.message)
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
    """Apply the output guardrails to `text`, which cannot be written again, and return what may be
    said.
    """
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
