"""Buttons as a host sees them. Each id says where it was offered, so an old one is known as stale.

Agents know a button by a plain id, such as `yes`, `2` or its author's. A `reply_to` with that id
names the button that is on offer now.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fanfold.abl.program import Program
from fanfold.conversation.state.thread import Button, Question, State
from fanfold.engine.codec import digest


class Press(NamedTuple):
    """A `reply_to` as agents know it. With `words`, those are to be read as the message."""

    reply_to: str
    words: str | None = None


def of_questions(questions: Iterable[Question]) -> list[Button]:
    return [
        Button(id=_host_id(question.id, button), label=button.label)
        for question in questions
        for button in question.buttons or _quick_replies(question)
    ]


def of_reply(run: str, offered: Iterable[Button], asked: Sequence[Question]) -> dict[str, Button]:
    """The buttons that go with a turn's reply and with none of its questions, by the host's id."""
    taken = {button.id for question in asked for button in question.buttons}
    owner = f"say_{digest(run)[:8]}"
    return {_host_id(owner, button): button for button in offered if button.id not in taken}


def on_offer(state: State, asked: Iterable[Question]) -> dict[str, str]:
    """The labels of these questions' buttons and of the last reply's, by the host's id."""
    labels = {button.id: button.label for button in of_questions(asked)}
    return labels | {id: button.label for id, button in state.actions.items()}


def names(reply_to: str | None, question_id: str) -> bool:
    """Whether a host's `reply_to` is that question, or a button of it."""
    return f"{reply_to}_".startswith(f"{question_id}_")


def resolve(program: Program, state: State, reply_to: str) -> Press | None:
    """Return what a host's `reply_to` names, or None if that is not open or on offer."""
    asked = list(state.thread.open_questions())
    buttons = [(question.id, button) for question in asked for button in question.buttons]
    for question, button in buttons:
        if _host_id(question, button) == reply_to:
            shared = any(other != question and each.id == button.id for other, each in buttons)
            return Press(question, button.label) if shared else Press(button.id)
    for each in asked:
        for button, words in zip(_quick_replies(each), each.quick_replies, strict=True):
            if button.id == reply_to:
                return Press(each.id, words)
    if reply_to in state.actions:
        return Press(state.actions[reply_to].id)
    return Press(reply_to) if reply_to in _plain_ids(program, state) else None


def label_of(quick_reply: str) -> str:
    return quick_reply.replace("_", " ")


def _quick_replies(question: Question) -> list[Button]:
    return [
        Button(id=f"{question.id}_option{number}", label=label_of(words))
        for number, words in enumerate(question.quick_replies, 1)
    ]


def _host_id(owner: str, button: Button) -> str:
    return button.id if names(button.id, owner) else f"{owner}_{button.id}"


def _plain_ids(program: Program, state: State) -> Iterator[str]:
    yield from (button.id for button in state.actions.values())
    for question in state.thread.open_questions():
        yield question.id
        yield from (button.id for button in question.buttons)
    for thread in state.thread.walk():
        yield from (offer.id for offer in thread.progress.offers)
        if (agent := program.agents.get(thread.agent)) is not None:
            place = thread.progress.place
            step = agent.flow.steps.get(place.step) if agent.flow and place else None
            handlers = (*agent.action_handlers, *(step.on_action if step else ()))
            yield from (handler.id for handler in handlers)
