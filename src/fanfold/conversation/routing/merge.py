"""From the results of tasks to one reply: joined as they are, or composed by the model."""

from collections.abc import Sequence

from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.llm import ask_model, history_messages
from fanfold.conversation.prompts import system_prompt
from fanfold.conversation.routing.results import for_customer, for_model
from fanfold.conversation.routing_state import TaskResult
from fanfold.conversation.rules.enforcement import guard_output
from fanfold.conversation.state.outcomes import Escalating
from fanfold.engine.outcomes import StepFailed
from fanfold.models.protocol import Message, Prompt

HOW_TO_MERGE = (
    "The customer has seen none of this. Write them one reply. Put the most relevant result "
    "first, point out any conflict, say plainly what could not be done, and name no specialist."
)


def summary(results: Sequence[TaskResult]) -> str:
    succeeded = sum(result.status == "answered" for result in results)
    lines = [f"- {for_model(result)}" for result in results]
    return "\n".join([f"{succeeded} of {len(results)} tasks succeeded", *lines, "", HOW_TO_MERGE])


async def tell(ctx: AgentContext, results: Sequence[TaskResult]) -> None:
    """Say each result as it is, with a plain line for a failure."""
    for result in results:
        await _say(ctx, for_customer(ctx, result))


async def compose(ctx: AgentContext, results: Sequence[TaskResult]) -> None:
    """Have the model write the reply. If it cannot, the results are told as they are."""
    found = Message("user", f"Results of the specialists:\n{summary(results)}")
    prompt = Prompt(system_prompt(ctx), (*history_messages(ctx), found))
    on_text = None if ctx.agent.guardrails else ctx.reply.stream()
    try:
        text = (await ask_model(ctx, prompt, name="merge", on_text=on_text)).text
    except StepFailed:
        text = ""
    await (_say(ctx, text) if text.strip() else tell(ctx, results))


async def _say(ctx: AgentContext, text: str) -> None:
    match await guard_output(ctx, text) if text else "":
        case Escalating() as wish:
            ctx.thread.escalation = most_urgent(ctx.thread.escalation, build_escalation(ctx, wish))
        case checked:
            ctx.say(checked)
