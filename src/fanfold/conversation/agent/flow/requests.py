"""Branches of a flow as requests: several that one message matches, and one that has to wait."""

from fanfold.abl.program import Complete, Goto, Step
from fanfold.conversation import events
from fanfold.conversation.agent.supervise import supervise
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.routing.plan import Found
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.state.requests import Destination, Jump, TrackedRequest
from fanfold.intents.wording import rate_wording


async def plan_matches(ctx: AgentContext, step: Step) -> Transition:
    """Plan two or more `ON_INPUT` matches. None says to run the first as usual."""
    env, matches, message = ctx.env(), [], ctx.message or ""
    for index, branch in enumerate(step.on_input):
        then, condition = branch.body.then, branch.condition
        if condition is None or condition.always or isinstance(then, Complete):
            continue
        if condition.holds(env):
            jump = {"step": step.name, "script": f"input.{index}", "input": ctx.message}
            matches.append((then.step if isinstance(then, Goto) else step.name, jump))
    if len(matches) < 2 or not policy_of(ctx).enabled:
        return None
    rating = rate_wording(message)
    requests = [
        flow_request(name.replace("_", " "), name, jump, max(rating.hundredths - 4 * at, 55) / 100)
        for at, (name, jump) in enumerate(matches)
    ]
    evidence = f", by the word {rating.word!r}" if rating.word else ", with no telling word"
    ctx.emit(
        events.multi_intent_flow_detected,
        intents=[{"category": each.intent, "confidence": each.confidence} for each in requests],
        relationship=rating.relationship,
        word=rating.word,
    )
    return await supervise(ctx, Found(requests, "flow", message, rating.relationship, evidence))


def flow_request(
    text: str, name: str, jump: Jump, confidence: float | None = None
) -> TrackedRequest:
    to = Destination(kind="flow", target=name, returns=False, jump=jump)
    return TrackedRequest(text=text, intent=name, confidence=confidence, to=to)
