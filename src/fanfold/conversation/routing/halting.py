"""A flow whose child failed or was cancelled. To go on would be to take the work for done."""

from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.progress import RetryPoint, StalledHandoff


def halt_step(
    ctx: AgentContext, target: str, message: str, handoff: StalledHandoff | None = None
) -> None:
    """End the step, and note where the customer can have it taken up again.

    An aside only ends itself. The child is the `handoff`, or else the delegate at the cursor.
    """
    progress = ctx.thread.progress
    untold = [*progress.unreported, *ctx.scope.side_effects.failed(ctx.scope, ctx.thread.agent)]
    place, cursors = progress.place, progress.cursors
    if place is None or (cursors and cursors[-1].aside):
        del cursors[-1:]
        return
    kept = ctx.agenda.stalled.values()
    lost = any(each.to.target == target and each.kept_for == "lost_place" for each in kept)
    place.retry = RetryPoint(
        phase=place.phase,
        cursors=list(cursors),
        handoff=handoff,
        message=message,
        calls=untold,
        possible=not lost and ctx.thread.escalation is None,
    )
    place.phase, progress.unreported = "idle", []
    cursors.clear()


def forget_choice_if_acted(ctx: AgentContext) -> None:
    """At a turn's end, forget a choice made before its own call, which going back would repeat."""
    progress, calls = ctx.thread.progress, ctx.scope.side_effects.under(ctx.scope)
    if any(each.agent == ctx.thread.agent for each in calls):
        progress.choice = None
