"""From the reports of tasks to one reply: joined as they are, or composed by the model."""

from collections.abc import Sequence

from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.llm import ask_model, history_messages
from fanfold.conversation.prompts import system_prompt
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.rules.enforcement import guard_output
from fanfold.conversation.state.outcomes import Escalating
from fanfold.engine.outcomes import StepFailed
from fanfold.models.protocol import Message, Prompt

HOW_TO_MERGE = (
    "The customer has seen none of this. Write them one reply. Put the most relevant result "
    "first, point out any conflict, say plainly what could not be done, and name no specialist."
)


def summary(reports: Sequence[TaskResult]) -> str:
    succeeded = sum(report.status == "answered" for report in reports)
    lines = [f"- {report.for_model()}" for report in reports]
    return "\n".join([f"{succeeded} of {len(reports)} tasks succeeded", *lines, "", HOW_TO_MERGE])


async def tell(ctx: AgentContext, reports: Sequence[TaskResult]) -> None:
    """Say each report as it is, with a plain line for a failure."""
    for report in reports:
        await _say(ctx, report.for_customer(ctx))


async def compose(ctx: AgentContext, reports: Sequence[TaskResult]) -> None:
    """Have the model write the reply. If it cannot, the reports are told as they are."""
    results = Message("user", f"Results of the specialists:\n{summary(reports)}")
    prompt = Prompt(system_prompt(ctx), (*history_messages(ctx), results))
    on_text = None if ctx.agent.guardrails else ctx.reply.stream()
    try:
        text = (await ask_model(ctx, prompt, name="merge", on_text=on_text)).text
    except StepFailed:
        text = ""
    await (_say(ctx, text) if text.strip() else tell(ctx, reports))


async def _say(ctx: AgentContext, text: str) -> None:
    match await guard_output(ctx, text) if text else "":
        case Escalating() as wish:
            ctx.thread.escalation = most_urgent(ctx.thread.escalation, build_escalation(ctx, wish))
        case checked:
            ctx.say(checked)
