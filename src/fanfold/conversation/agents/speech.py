"""Saying what an author wrote, and stopping for the customer."""

from collections.abc import Sequence
from typing import Any

from fanfold.abl import program
from fanfold.abl.program import Respond
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.guarding import guard_output
from fanfold.conversation.outcomes import Answered, Escalating, Waiting
from fanfold.conversation.progress import Offer
from fanfold.conversation.rules.sensitive import masked
from fanfold.conversation.state import Button, QuestionKind

_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")


async def respond(act: Activation, response: Respond, **names: Any) -> Escalating | None:
    """Say a RESPOND. Its buttons and other formats go with it unless a guardrail changed it."""
    env = act.env(**names)
    text = response.text.render(env)
    said = await guard_output(act, text) if text.strip() else text
    if isinstance(said, Escalating):
        return said
    act.say(said)
    offer(act, response.buttons)
    if (response.formats or response.voice) and said == masked(act, text):
        formats, voice = (
            {name: masked(act, each.render(env)) for name, each in variants.items()}
            for variants in (response.formats, response.voice)
        )
        act.trace("rich_content", text=said, formats=formats, voice=voice)
    return None


async def say_guarded(act: Activation, text: str) -> Escalating | None:
    said = await guard_output(act, text)
    if isinstance(said, Escalating):
        return said
    act.say(said)
    return None


def offer(act: Activation, buttons: Sequence[program.Button]) -> None:
    progress = act.thread.progress
    for button in buttons:
        label = masked(act, button.label.render(act.env()))
        value = button.value.render(act.env()) if button.value else button.id
        progress.offers = [each for each in progress.offers if each.id != button.id]
        progress.offers.append(Offer(id=button.id, label=label, value=value))
        if all(shown.id != button.id for shown in act.buttons):
            act.buttons.append(Button(id=button.id, label=label))


def last_line(act: Activation) -> str:
    return act.voice.lines[-1] if act.voice.lines else ""


def is_question(text: str) -> bool:
    return text.rstrip(" \n*_\"')”").endswith(_QUESTION_MARKS)


def wait(act: Activation, kind: QuestionKind = "input") -> Waiting:
    """Leave the last line open as a question."""
    buttons = [Button(id=each.id, label=each.label) for each in act.thread.progress.offers]
    act.ask(last_line(act), kind, buttons, say=False)
    return Waiting()


def stop(act: Activation) -> Waiting | Answered:
    """End the agent's part, waiting if its last line asks something or offers buttons."""
    return wait(act) if is_question(last_line(act)) or act.thread.progress.offers else Answered()
