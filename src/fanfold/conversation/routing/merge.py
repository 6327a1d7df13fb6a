"""From the reports of tasks to one reply: joined as they are, or composed by the model."""

from collections.abc import Sequence

from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.guarding import guard_output
from fanfold.conversation.agents.model import converse, history_messages
from fanfold.conversation.agents.prompts import system_prompt
from fanfold.conversation.escalation import dossier, most_urgent
from fanfold.conversation.outcomes import Escalating
from fanfold.conversation.routing.report import Report
from fanfold.engine.outcomes import StepFailed
from fanfold.models.protocol import Message, Prompt

HOW_TO_MERGE = (
    "The customer has seen none of this. Write them one reply. Put the most relevant result "
    "first, point out any conflict, say plainly what could not be done, and name no specialist."
)


def summary(reports: Sequence[Report]) -> str:
    succeeded = sum(report.fate == "answered" for report in reports)
    lines = [f"- {report.for_model()}" for report in reports]
    return "\n".join([f"{succeeded} of {len(reports)} tasks succeeded", *lines, "", HOW_TO_MERGE])


async def tell(act: Activation, reports: Sequence[Report]) -> None:
    """Say each report as it is, with a plain line for a failure."""
    for report in reports:
        await _say(act, report.for_customer(act))


async def compose(act: Activation, reports: Sequence[Report]) -> None:
    """Have the model write the reply. If it cannot, the reports are told as they are."""
    results = Message("user", f"Results of the specialists:\n{summary(reports)}")
    prompt = Prompt(system_prompt(act), (*history_messages(act), results))
    on_text = None if act.agent.guardrails else act.voice.stream()
    try:
        text = (await converse(act, prompt, name="merge", on_text=on_text)).text
    except StepFailed:
        text = ""
    await (_say(act, text) if text.strip() else tell(act, reports))


async def _say(act: Activation, text: str) -> None:
    match await guard_output(act, text) if text else "":
        case Escalating() as wish:
            act.thread.escalation = most_urgent(act.thread.escalation, dossier(act, wish))
        case checked:
            act.say(checked)
