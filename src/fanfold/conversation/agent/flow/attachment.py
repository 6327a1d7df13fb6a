"""The phase in which a step waits for a file."""

from collections.abc import Sequence

from fanfold.abl.expressions.values import set_path
from fanfold.abl.program import AwaitAttachment
from fanfold.conversation import events
from fanfold.conversation.agent.flow.walk import Walk
from fanfold.conversation.agent.speech import offer, say_guarded, wait
from fanfold.conversation.context import AgentContext, Transition
from fanfold.conversation.gather.sources import note_source
from fanfold.conversation.rules.sensitive import hide_values
from fanfold.conversation.rules.shown_values import render_for_customer
from fanfold.conversation.state.attachments import Attachment


def files_for(ctx: AgentContext) -> Sequence[Attachment]:
    """The message's files, if they answer this agent's own question."""
    upload = ctx.upload
    return upload.files if upload and any(q.id == upload.question for q in ctx.asked) else ()


async def await_attachment(walk: Walk) -> Transition:
    ctx, place, wanted = walk.ctx, walk.place, walk.step.await_attachment
    if wanted is None:
        return walk.to("gather")
    now = ctx.scope.now().timestamp()
    if place.awaiting_since is None:
        place.awaiting_since = now
        _trace(walk, "waiting")
    if not walk.answering or walk.resumed != "attachment":
        return await _ask(walk, wanted)
    late = wanted.timeout is not None and now - place.awaiting_since > wanted.timeout
    if late and wanted.on_timeout is not None:
        _trace(walk, "timeout")
        return wanted.on_timeout
    files = files_for(ctx)
    if fitting := [each for each in files if wanted.category in (None, each.category)]:
        _store(walk, wanted, id := fitting[0].id)
        ctx.trace(
            events.await_attachment,
            step=walk.step.name,
            outcome="received",
            attachment=id,
            unusedCount=len(files) - 1,
        )
        return _continue_step(walk)
    if not files and not wanted.required:
        _store(walk, wanted, None)
        ctx.trace(events.await_attachment, step=walk.step.name, outcome="skipped", attachment=None)
        return _continue_step(walk)
    _trace(walk, "category_mismatch" if files else "timeout" if late else "no_file")
    if move := walk.attempt():
        return move
    if files:
        ctx.say(ctx.line("attachment_wrong_kind"))
    elif late:
        place.awaiting_since = now
        ctx.say(ctx.line("attachment_timed_out"))
    return await _ask(walk, wanted)


def _store(walk: Walk, wanted: AwaitAttachment, id: str | None) -> None:
    set_path(walk.ctx.thread.variables, wanted.name, id)
    note_source(walk.ctx, [wanted.name], "user_input")
    hide_values(walk.ctx)


def _continue_step(walk: Walk) -> Transition:
    """The message is spent, so the rest of the step runs as if it had just been entered."""
    walk.place.awaiting_since, walk.place.attempts = None, 0
    walk.owns, walk.resumed = False, None
    return walk.to("gather")


async def _ask(walk: Walk, wanted: AwaitAttachment) -> Transition:
    ctx = walk.ctx
    own = wanted.prompt
    prompt = render_for_customer(ctx, own, ctx.env()) if own else ctx.line("attachment_prompt")
    offer(ctx, walk.step.buttons)
    return await say_guarded(ctx, prompt) or wait(ctx, "attachment")


def _trace(walk: Walk, outcome: str) -> None:
    walk.ctx.trace(events.await_attachment, step=walk.step.name, outcome=outcome)
