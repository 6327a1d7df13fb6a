"""The customer's new message as a model is shown it, and the way back from the model's quotes."""

from fanfold.conversation.context import AgentContext
from fanfold.conversation.language import language_of, plain
from fanfold.conversation.visibility import copies
from fanfold.engine.redaction import HIDDEN


def visible_message(ctx: AgentContext, message: str) -> str:
    """Return the message less the hidden values already held.

    A bare yes or no is never a copy of one.
    """
    shown = str(copies(ctx)(message))
    if shown == HIDDEN:
        # Such a value is the author's word, and so in the agent's language.
        language = language_of((ctx.agent.language or "")[:2].lower())
        cues = (language.cues(f"openers.{name}") for name in ("yes", "weak_yes", "no"))
        if any(each.fullmatch(plain(message)) for each in cues):
            return message
    return shown


def restored(ctx: AgentContext, message: str, quote: str) -> str:
    """A model's quote of the visible message, with the customer's own words back in it.

    It is the whole message if there is no telling which of them are meant.
    """
    if HIDDEN not in quote or (shown := visible_message(ctx, message)) == message:
        return quote
    values, (first, *rest) = _left_out(message, shown), quote.split(HIDDEN)
    if len(set(values)) == 1:
        return quote.replace(HIDDEN, values[0])
    before, found, _ = shown.lower().partition(quote.lower())
    if not found:
        return message
    own = values[before.count(HIDDEN) :]
    return first + "".join(value + after for value, after in zip(own, rest, strict=False))


def _left_out(message: str, shown: str) -> list[str]:
    first, *rest = shown.split(HIDDEN)
    values, start = [], len(first)
    for number, after in enumerate(rest, 1):
        end = len(message) - len(after) if number == len(rest) else message.find(after, start + 1)
        values.append(message[start:end])
        start = end + len(after)
    return values
