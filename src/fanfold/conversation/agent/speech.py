"""Saying what an author wrote, offering its buttons, and stopping for the customer."""

from collections.abc import Sequence
from typing import Any

from fanfold.abl import program
from fanfold.abl.program import Respond
from fanfold.conversation import events
from fanfold.conversation.agent.rich_content import fill, show
from fanfold.conversation.context import AgentContext
from fanfold.conversation.rules.enforcement import guard_output
from fanfold.conversation.rules.guardrails import check_guardrails
from fanfold.conversation.rules.sensitive import masked
from fanfold.conversation.rules.shown_values import render_for_customer
from fanfold.conversation.rules.verdicts import Blocked, Passed, Reask
from fanfold.conversation.state.outcomes import Answered, Escalating, Waiting
from fanfold.conversation.state.progress import OfferedButton
from fanfold.conversation.state.thread import Button, QuestionKind

_QUESTION_MARKS = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")


async def respond(
    ctx: AgentContext, response: Respond, *, after: str | None = None, **names: Any
) -> Escalating | None:
    """Say a RESPOND with its buttons and rich content. A guardrail that blocks a part blocks all.

    The rich content of one with no text comes `after` that line, by default the last.
    """
    env = ctx.env(**names)
    text = render_for_customer(ctx, response.text, env)
    verdict = await check_guardrails(ctx, "output", text) if text.strip() else Passed("")
    assert not isinstance(verdict, Reask)
    said = str(verdict.content).strip() if isinstance(verdict, Passed) else ""
    after = last_line(ctx) if after is None else after
    filled = verdict if isinstance(verdict, Blocked) else await fill(ctx, response, env, said)
    if isinstance(filled, Blocked):
        ctx.say(filled.message)
        if filled.escalate:
            return Escalating(filled.reason)
    else:
        ctx.say(said)
        for button in show(ctx, filled, said, after):
            _offer(ctx, button)
    offer(ctx, response.buttons)
    return None


async def say_guarded(ctx: AgentContext, text: str) -> Escalating | None:
    said = await guard_output(ctx, text)
    if isinstance(said, Escalating):
        return said
    ctx.say(said)
    return None


def offer(ctx: AgentContext, buttons: Sequence[program.Button]) -> None:
    for button in buttons:
        label = masked(ctx, render_for_customer(ctx, button.label, ctx.env()))
        value = button.value.render(ctx.env()) if button.value else button.id
        _offer(ctx, OfferedButton(id=button.id, label=label, value=value))


def _offer(ctx: AgentContext, button: OfferedButton) -> None:
    progress = ctx.thread.progress
    progress.offers = [*(each for each in progress.offers if each.id != button.id), button]
    if all(shown.id != button.id for shown in ctx.buttons):
        ctx.buttons.append(Button(id=button.id, label=button.label))


def last_line(ctx: AgentContext) -> str:
    return ctx.reply.lines[-1] if ctx.reply.lines else ""


def is_question(text: str) -> bool:
    return text.rstrip(" \n*_\"')”").endswith(_QUESTION_MARKS)


def wait(ctx: AgentContext, kind: QuestionKind = "input") -> Waiting:
    """Leave the last line open as a question."""
    buttons = [Button(id=each.id, label=each.label) for each in ctx.thread.progress.offers]
    ctx.ask(last_line(ctx), kind, buttons, say=False)
    return Waiting()


def stop(ctx: AgentContext) -> Waiting | Answered:
    """End the agent's part, waiting if its last line asks something or offers buttons."""
    return wait(ctx) if is_question(last_line(ctx)) or ctx.thread.progress.offers else Answered()


def pressed(ctx: AgentContext, text: str, reply_to: str | None = None) -> OfferedButton | None:
    """The button that a message names, by `reply_to` or by typing its label or id."""
    offers, typed = ctx.thread.progress.offers, text.strip().casefold()
    named = [each for each in offers if each.id == reply_to]
    named += [each for each in offers if typed in (each.label.casefold(), each.id.casefold())]
    return next(iter(named), None)


def press(ctx: AgentContext) -> str | None:
    """The name of the script that handles the press, if the message is one and it has any.

    With no handler, the button's value becomes the message. The last reply's buttons are spent
    either way, though ACTION_HANDLERS still answer to a `reply_to`.
    """
    offer, step = pressed(ctx, ctx.message or "", ctx.reply_to), ctx.step
    ctx.thread.progress.offers = []
    id = (offer.handler or offer.id) if offer else ctx.reply_to
    groups = {"action": step.on_action if step else (), "handler": ctx.agent.action_handlers}
    for kind, handlers in groups.items():
        for index, handler in enumerate(handlers):
            condition = handler.condition
            if handler.id == id and (condition is None or condition.holds(ctx.env())):
                ctx.trace(events.action_pressed, id=id, handled=True)
                ctx.input = offer.value if offer else None
                return f"{kind}.{index}"
    if offer is not None:
        ctx.trace(events.action_pressed, id=id, handled=False)
        ctx.message = offer.value
    return None
