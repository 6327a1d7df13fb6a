"""An agent's own work after a correction, and after it is called off."""

from collections.abc import Collection

from fanfold.abl.expressions.values import set_path
from fanfold.conversation.agent import confirmation
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.acting import acts_before_asking
from fanfold.conversation.gather.asking import correction_notice, rejection_line
from fanfold.conversation.gather.fields import clear_fields, is_locked
from fanfold.conversation.gather.locale import locale_of
from fanfold.conversation.gather.rewinding import restart_for
from fanfold.conversation.gather.schema import Candidates
from fanfold.conversation.gather.storing import store
from fanfold.conversation.moves import Given
from fanfold.conversation.state.progress import Interruption


async def correct(ctx: AgentContext, given: Given) -> None:
    """Take the new values, and go back so that whatever rested on the old ones is done again.

    An approval that was asked for is withdrawn, and a value that fails its checks is asked for.
    """
    progress, declared = ctx.thread.progress, ctx.agent.fields
    values = {**(given.values or {}), **given.corrections}
    fields = [
        declared[name] for name in values if name in declared and not is_locked(ctx, declared[name])
    ]
    place = restart_for(ctx, given.corrections) if ctx.agent.flow else None
    extraction = await store(ctx, fields, Candidates(values), locale_of(ctx))
    for name in given.corrections.keys() - declared.keys() - set(ctx.thread.locked):
        set_path(ctx.thread.variables, name, given.corrections[name])
    clear_fields(ctx, [rejection.field for rejection in extraction.rejected])
    ctx.say(correction_notice(ctx, extraction))
    for rejection in extraction.rejected:
        ctx.say(rejection_line(ctx, rejection))
    confirmation.withdraw(ctx, "the customer corrected a value")
    progress.cursors, progress.gathered, progress.gather.asked = [], [], []
    progress.place, progress.amending = place or progress.place, False


def refuse_late_correction(ctx: AgentContext, asker: AgentContext, names: Collection[str]) -> bool:
    """Say so if the `asker`'s flow may have acted on the old values. True if it is refused."""
    if asker.agent.flow is None or restart_for(asker, names) is not None:
        return False
    labels = ", ".join(name.replace("_", " ") for name in names)
    ctx.say(ctx.line("gather_correction_refused", fields=labels))
    return True


def start_over(ctx: AgentContext) -> None:
    """Forget the request that the agent was working on. Trusted values stay."""
    progress = ctx.thread.progress
    confirmation.withdraw(ctx, "the customer called it off")
    flow = ctx.agent.flow
    fields = ctx.agent.gather if flow is None else ctx.agent.fields.values()
    clear_fields(ctx, [field for field in fields if not is_locked(ctx, field)])
    progress.place, progress.cursors, progress.gathered = None, [], []
    progress.collecting, progress.offers, progress.gather.asked = [], [], []
    progress.amending = False
    progress.unreported = []  # no later reply tells of what it did, so a repeat is still known
    if progress.interruption or (flow is not None and acts_before_asking(ctx)):
        progress.interruption = Interruption()  # or a "thanks" would set it off again
