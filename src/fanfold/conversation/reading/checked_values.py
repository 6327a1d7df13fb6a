"""A request's values for its supervisor's own fields, held to those fields' sources and tables."""

from collections.abc import Iterable

from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.checking import was_stated
from fanfold.conversation.gather.fields import value_of
from fanfold.conversation.gather.lookups import ExactMatch, look_up
from fanfold.conversation.routing.values import Slot
from fanfold.conversation.state.requests import TrackedRequest


async def check_values(
    ctx: AgentContext, request: TrackedRequest, slots: Iterable[Slot]
) -> list[str]:
    """Respell what a table knows, and name the fields whose values cannot stand.

    Guards and routes read these values without their ever being stored in the field.
    """
    refused = []
    for slot in (slot for slot in slots if slot.caller):
        field = ctx.agent.fields[slot.name]
        value, limited = request.values.get(field.name), field.name in ctx.agent.satisfied_by
        if value is None or not (limited or field.lookup) or value == value_of(ctx, field):
            continue
        if limited and not await was_stated(ctx, field, value, ctx.turn_input):
            ctx.trace(events.gather_source_refused, field=field.name, sources=["unknown"])
        elif isinstance(match := await look_up(ctx, field, value), ExactMatch):
            request.values[field.name] = match.value
            continue
        refused.append(field.name)
        request.arguments = {n: v for n, v in request.arguments.items() if n not in slot.feeds}
    return refused
