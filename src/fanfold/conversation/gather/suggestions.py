"""The customer's answer to "Did you mean …?"."""

from collections.abc import Sequence

from fanfold.abl.program import Field
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.fields import lookup_of
from fanfold.conversation.gather.locale import locale_of
from fanfold.conversation.gather.sources import is_written
from fanfold.conversation.gather.storing import Extraction, write
from fanfold.conversation.gather.values import fold, listed
from fanfold.conversation.language.text import yes_or_no


def offered_field(ctx: AgentContext, fields: Sequence[Field]) -> Field | None:
    """The one of the fields whose suggestion is put to the customer first."""
    suggested = ctx.thread.progress.gather.suggested
    return next((field for field in fields if field.name in suggested), None)


async def resolve_suggestion(
    ctx: AgentContext, field: Field, message: str
) -> tuple[Extraction, str]:
    """Store or drop the field's suggestion, and give the words that are left to be read.

    After any answer but a yes or a no, the suggestion stands.
    """
    suggested, text = ctx.thread.progress.gather.suggested, locale_of(ctx).text(message)
    first = next((clause for clause in text.clauses if clause.opener is None), None)
    lead, rest = (message[: first.start], message[first.start :]) if first else (message, "")
    agreed = yes_or_no(lead, text.language)
    if agreed and first is not None:
        hedged = text.language.has("clauses.hedges", text.plain_in((first.start, len(message))))
        meant = first.adds or is_written(suggested[field.name], rest)
        agreed = True if meant and not hedged else None
    if fold(message) == fold(listed(suggested[field.name])):
        agreed, rest = True, ""
    if agreed is None:
        return Extraction(), message
    value = suggested.pop(field.name)
    event = events.lookup_fuzzy_accepted if agreed else events.lookup_fuzzy_rejected
    ctx.trace(event, field=field.name, table=lookup_of(ctx, field), value=value)
    return await write(ctx, {field: value} if agreed else {}, []), rest
