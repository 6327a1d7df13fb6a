"""A response's rich content: filling it, the buttons in it, and passing on that of children."""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.values import to_text
from fanfold.abl.program import Respond
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.escalation import build_escalation, most_urgent
from fanfold.conversation.ledger import status_of
from fanfold.conversation.rules.rich_content import guard_data, guard_formats, withhold
from fanfold.conversation.rules.verdicts import Blocked
from fanfold.conversation.state.outcomes import Escalating, Outcome
from fanfold.conversation.state.progress import OfferedButton
from fanfold.conversation.state.rich_content import RichContent


class Filled(NamedTuple):
    formats: dict[str, Any]
    voice: dict[str, Any]


async def fill(ctx: AgentContext, response: Respond, env: Env, text: str) -> Filled | Blocked:
    """The formats and voice variants that may go with the line `text`."""
    values = {name: each.evaluate(env) for name, each in response.formats.items()}
    given = {name: value for name, value in values.items() if value is not None}
    formats = await guard_formats(ctx, text, given)
    if isinstance(formats, Blocked):
        return formats
    voice = await guard_data(ctx, {name: each.render(env) for name, each in response.voice.items()})
    return voice if isinstance(voice, Blocked) else Filled(formats, voice)


def show(ctx: AgentContext, filled: Filled, text: str, after: str) -> list[OfferedButton]:
    """Add it to the reply, as in `RichContent`. The result is the buttons that it holds."""
    formats, buttons = _with_buttons(filled.formats)
    if formats or filled.voice:
        ctx.trace(events.rich_content, text=text or after, formats=formats, voice=filled.voice)
    if formats:
        rich = ctx.reply.rich
        placed = bool(text) or any(after in (each.text, each.after) for each in rich[-1:])
        rich.append(RichContent(text=text, after="" if placed else after, formats=formats))
    return buttons


async def relay(ctx: AgentContext, outcome: Outcome) -> None:
    """Show what children would have shown, under this agent's own guardrails.

    Where its model has reworded a child's answer, the data stays and the variants go. Neither is
    shown where a rule may have held that answer back.
    """
    unshown, ctx.routing.unshown = ctx.routing.unshown, []
    answered = status_of(outcome) in ("answered", "waiting")
    free = answered and not any(rule.before_results for rule in ctx.agent.constraints)
    for each in unshown:
        line = each.text or each.after
        told = bool(line) and line in ctx.reply.text
        if not (told or free):
            withhold(ctx, list(each.formats), "the answer that it goes with was not given")
            continue
        formats = each.formats
        if each.text and not told:
            formats = {name: data for name, data in formats.items() if not isinstance(data, str)}
        guarded = await guard_formats(ctx, line, formats)
        if isinstance(guarded, Blocked):
            _block(ctx, list(formats), guarded)
        elif guarded:
            place = {} if told else {"text": "", "after": ctx.reply.text.rpartition("\n\n")[2]}
            ctx.reply.rich.append(each.model_copy(update={"formats": guarded, **place}))


def _block(ctx: AgentContext, names: list[str], verdict: Blocked) -> None:
    withhold(ctx, names, verdict.reason)
    if verdict.message not in ctx.reply.lines:
        ctx.say(verdict.message)
    if verdict.escalate:
        call = build_escalation(ctx, Escalating(verdict.reason))
        ctx.thread.escalation = most_urgent(ctx.thread.escalation, call)


def _with_buttons(formats: Mapping[str, Any]) -> tuple[dict[str, Any], list[OfferedButton]]:
    """Cards made from one template share a button's id, so all but the first get a number."""
    formats, offered = dict(formats), dict[str, OfferedButton]()

    def offer(button: Any, title: str = "") -> Any:
        keys = _keys(button) if isinstance(button, Mapping) else {"label": button}
        own = to_text(keys.get("id")) or to_text(keys.get("label"))
        if not own or keys.get("url"):
            return button
        id = next(each for each in _numbered(own) if each not in offered)
        label = ": ".join(filter(None, (to_text(keys.get("label")) or own, title)))
        value = to_text(keys.get("value")) or own
        offered[id] = OfferedButton(id=id, label=label, value=value, handler=own)
        return button if id == own else {**keys, "id": id}

    def with_buttons(card: Any) -> Any:
        if not isinstance(card, Mapping) or not isinstance(card.get("buttons"), list):
            return card
        title = to_text(_keys(card).get("title"))
        return {**card, "buttons": [offer(each, title) for each in card["buttons"]]}

    if isinstance(cards := formats.get("carousel", {}).get("cards"), list):
        formats["carousel"] = {**formats["carousel"], "cards": [*map(with_buttons, cards)]}
    for reply in formats.get("quick_replies", ()):
        offer(reply)
    return formats, list(offered.values())


def _keys(data: Mapping[str, Any]) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in data.items()}


def _numbered(id: str) -> Iterator[str]:
    yield id
    yield from (f"{id}_{number}" for number in count(2))
