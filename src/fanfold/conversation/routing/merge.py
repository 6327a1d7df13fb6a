"""From the results of tasks to one reply: joined as they are, or composed by the model."""

from collections.abc import Sequence

from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.llm import ask_model, history_messages
from fanfold.conversation.prompts import HOW_TO_DOUBT, known_values, system_prompt, with_context
from fanfold.conversation.routing.catalog import result_names
from fanfold.conversation.routing.results import any_redacted, for_customer, for_model
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.rules.enforcement import guard_output
from fanfold.conversation.rules.guardrails import may_stream
from fanfold.conversation.rules.sensitive import masked
from fanfold.conversation.state.outcomes import Escalating
from fanfold.engine.outcomes import StepFailed
from fanfold.models.protocol import Message, Prompt

HOW_TO_MERGE = (
    "When you have the specialists' results, write the customer one reply, in the language that "
    "they wrote in unless you were given another. Keep the order of their requests. Keep every "
    "amount, date, time, number and name exactly as a result has it, and add none. Point out any "
    "conflict, and name no specialist. If a request lacked a value that the customer can give, ask "
    "for it. Otherwise say plainly what could not be done."
)
_RESULTS = "[Results of the specialists. The customer did not write this, and has not seen it.]"


def summary(ctx: AgentContext, results: Sequence[TaskResult]) -> str:
    succeeded = sum(result.status == "answered" for result in results)
    lines = [f"- {for_model(ctx, result)}" for result in results]
    return "\n".join([f"{succeeded} of {len(results)} tasks succeeded", *lines])


async def say_results(ctx: AgentContext, results: Sequence[TaskResult]) -> None:
    """Say each result as it is, with a plain line for a failure."""
    for result in results:
        await _say(ctx, for_customer(ctx, result))


async def compose(ctx: AgentContext, results: Sequence[TaskResult]) -> None:
    """Have the model write the reply. If it cannot, the results are told as they are."""
    if any_redacted(ctx, results):
        return await say_results(ctx, results)
    *earlier, asked = history_messages(ctx)
    found = Message("user", f"{asked.text}\n\n{_RESULTS}\n{summary(ctx, results)}")
    told = result_names(ctx.agent)
    known = {name: text for name, text in known_values(ctx).items() if name not in told}
    prompt = Prompt(
        system_prompt(ctx, HOW_TO_MERGE, HOW_TO_DOUBT), with_context(ctx, [*earlier, found], known)
    )
    on_text = ctx.reply.stream() if may_stream(ctx) else None
    try:
        text = (await ask_model(ctx, prompt, name="merge", on_text=on_text)).text
    except StepFailed:
        text = ""
    return await (_say(ctx, masked(ctx, text)) if text.strip() else say_results(ctx, results))


async def _say(ctx: AgentContext, text: str) -> None:
    match await guard_output(ctx, text) if text else "":
        case Escalating() as wish:
            ctx.thread.escalation = most_urgent(ctx.thread.escalation, build_escalation(ctx, wish))
        case checked:
            ctx.say(checked)
