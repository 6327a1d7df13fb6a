"""Calls that wait for the customer's yes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from fanfold.abl.expressions.values import to_text
from fanfold.abl.program import Tool
from fanfold.conversation import events
from fanfold.conversation.agent.speech import is_question
from fanfold.conversation.agent.tool_calls import Invocation
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.locale import language_for
from fanfold.conversation.language import Language
from fanfold.conversation.language.text import yes_or_no
from fanfold.conversation.rules.sensitive import masked
from fanfold.conversation.state.outcomes import Waiting
from fanfold.conversation.state.progress import PendingCall
from fanfold.conversation.state.thread import Button, Question, Thread
from fanfold.conversation.visibility import visible, withhold
from fanfold.engine.journal import SideEffect

SECONDS_TO_ANSWER = 300
_CLAUSES = re.compile(r"[,;\n]|\b(?:and|but)\b", re.IGNORECASE)
_BEFORE_A_NUMBER = re.compile(r"\b(?=[0-9])")
_NUMBER = re.compile(r"\b(?:(?:to|for) )?(?:number )?([0-9]{1,3})\b", re.IGNORECASE)
_ALL = re.compile(r"\b(?:(?:to|for) )?(?:both|all)(?: of them)?\b(?! right)", re.IGNORECASE)


def needs_confirmation(ctx: AgentContext, tool: Tool) -> bool:
    """Whether a call needs approval.

    Under `when_side_effects`, the word of the bound function counts too.
    """
    bound = ctx.bound_tool(tool.name)
    acts = bound is not None and bound.side_effects
    return tool.needs_confirmation or (tool.confirm == "when_side_effects" and acts)


def suspend(ctx: AgentContext, call: Invocation, call_id: str | None = None) -> None:
    waiting = ctx.thread.progress.pending
    pending = PendingCall(
        id=f"ask_{ctx.scope.seed()[:8]}",
        tool=call.tool.name,
        arguments=call.arguments,
        asked_at=ctx.scope.now().timestamp(),
        number=len(waiting) + 1,
        call=call_id,
    )
    waiting.append(pending)
    ctx.trace(events.tool_confirmation_requested, tool=pending.tool, question=pending.id)


def ask_pending(ctx: AgentContext) -> Waiting:
    """Ask about every suspended call. Each keeps its question's id, however often it is asked."""
    waiting = ctx.thread.progress.pending
    for pending in waiting:
        text = _request(ctx, pending)
        buttons = [
            Button(id=f"{pending.id}_{word}", label=ctx.line(f"tool_confirmation_{word}"))
            for word in ("yes", "no")
        ]
        question = Question(id=pending.id, text=text, kind="confirmation", buttons=buttons)
        ctx.thread.questions.append(question)
        ctx.say(f"{pending.number}. {text}" if len(waiting) > 1 else text)
    if len(waiting) > 1:
        ctx.say(ctx.line("tool_confirmation_several"))
    return Waiting()


def record_answers(ctx: AgentContext) -> bool:
    """Note what the message approves or declines. False if it is about something else."""
    asked = {question.id for question in ctx.asked}
    waiting = [pending for pending in ctx.thread.progress.pending if pending.id in asked]
    if not waiting:
        return False
    answers = (
        read_answers(waiting, ctx.message, language_for(ctx), ctx.reply_to)
        if ctx.message is not None
        else None
    )
    pressed = any(ctx.reply_to in (f"{each.id}_yes", f"{each.id}_no") for each in waiting)
    if ctx.given is not None and len(waiting) == 1 and not pressed:
        answers = None if ctx.given.decision is None else {waiting[0].id: ctx.given.decision}
    if answers is None:
        return False
    if _only_wonders(ctx):
        answers = {}
    now, expired = ctx.scope.now().timestamp(), False
    for pending in waiting:
        if (approved := answers.get(pending.id)) is None or pending.id in ctx.unanswerable:
            continue
        if approved and now - pending.asked_at > SECONDS_TO_ANSWER:
            pending.asked_at, expired = now, True
            ctx.trace(events.tool_confirmation_expired, tool=pending.tool, question=pending.id)
        else:
            pending.approved = approved
            ctx.trace(events.tool_confirmation, question=pending.id, approved=approved)
    if expired:
        ctx.say(ctx.line("tool_confirmation_expired"))
    return True


def _only_wonders(ctx: AgentContext) -> bool:
    """Whether the whole message is a "yes?", which approves nothing."""
    said = ctx.turn_input
    return is_question(said) and yes_or_no(said, language_for(ctx)) is True


def read_answers(
    waiting: Sequence[PendingCall], text: str, language: Language, reply_to: str | None = None
) -> dict[str, bool] | None:
    """The answers by question id: none for a yes or no that could mean several, and None for a
    message that is no answer at all.
    """
    if not waiting:
        return None
    bare = yes_or_no(text, language)
    for pending in waiting:
        if reply_to in (f"{pending.id}_yes", f"{pending.id}_no"):
            return {pending.id: reply_to == f"{pending.id}_yes"}
        if reply_to == pending.id:
            return {} if bare is None else {pending.id: bare}
    if bare is not None:
        return {waiting[0].id: bare} if len(waiting) == 1 else {}
    if _ALL.search(text) and (every := yes_or_no(_ALL.sub(" ", text), language)) is not None:
        return {pending.id: every for pending in waiting}
    return _numbered(waiting, text, language)


def withdraw(ctx: AgentContext, reason: str) -> None:
    progress = ctx.thread.progress
    for pending in progress.pending:
        ctx.trace(events.tool_confirmation_withdrawn, tool=pending.tool, reason=reason)
    if progress.pending and progress.exchange:  # the model never answers for what it has done
        ctx.scope.side_effects.failed(ctx.scope, ctx.thread.agent)
    progress.pending, progress.exchange, progress.unannounced = [], [], []


def leave_to_a_person(ctx: AgentContext) -> list[str]:
    """Withdraw what awaits a yes, as the person may do it by hand. Returns what that was."""
    thread = ctx.thread
    left = [action_names(ctx, each.tool)["summary"] for each in thread.progress.pending]
    ids = {each.id for each in thread.progress.pending}
    thread.questions = [question for question in thread.questions if question.id not in ids]
    withdraw(ctx, "it is left for the person")
    return left


def answered(ctx: AgentContext, tool: Tool, pending: PendingCall) -> Invocation:
    """The call as it was shown to the customer, failed already if they said no."""
    ctx.thread.progress.pending.remove(pending)
    call = Invocation(tool, pending.arguments)
    if not pending.approved:
        line = ctx.line("tool_confirmation_declined", **action_names(ctx, tool.name))
        call.refuse(ctx, "declined", f"the customer declined {tool.name}", line)
    return call


def action_names(ctx: AgentContext, tool: str) -> dict[str, str]:
    """Return the names that a line may use for a tool's action.

    Its `summary` is the first sentence that describes it.

    The tool's own name serves only where nothing else would tell its action from another's.
    """
    declared, bound = (
        ctx.agent.tools.get(tool),
        ctx.bound_tool(tool),
    )
    about = (declared and declared.description) or (bound and bound.description) or ""
    confirmed = [each for each in ctx.agent.tools.values() if needs_confirmation(ctx, each)]
    if not about and len(confirmed) == 1 and not ctx.agent.routes:
        about = ctx.agent.goal.render(ctx.env())
    summary = re.split(r"\.(?:\s|$)|\n", about.strip())[0] or _words(tool).capitalize()
    return {"tool": tool, "action": _words(tool), "summary": summary}


def summary_of(ctx: AgentContext, call: SideEffect) -> str:
    """Return a line's name for an earlier call, which may be another agent's."""
    if call.agent not in ctx.services.program.agents:
        return _words(call.tool)  # a remote agent's name
    return action_names(replace(ctx, thread=Thread(agent=call.agent)), call.tool)["summary"]


def _words(name: str) -> str:
    return name.replace("_", " ")


def _numbered(
    waiting: Sequence[PendingCall], text: str, language: Language
) -> dict[str, bool] | None:
    ids = {pending.number: pending.id for pending in waiting}
    answers: dict[str, bool] = {}
    between = _BEFORE_A_NUMBER if text.lstrip()[:1].isdigit() else _CLAUSES
    for clause in filter(str.strip, between.split(_CLAUSES.sub(",", text))):
        numbers, approved = _NUMBER.findall(clause), yes_or_no(_NUMBER.sub(" ", clause), language)
        if len(numbers) != 1 or int(numbers[0]) not in ids or approved is None:
            return None
        if answers.setdefault(ids[int(numbers[0])], approved) != approved:
            return {}
    return answers or None


def _request(ctx: AgentContext, pending: PendingCall) -> str:
    tool = ctx.agent.tools.get(pending.tool)
    hidden = {each.name for each in (tool.parameters if tool else ()) if each.hidden}
    shown = {name: value for name, value in pending.arguments.items() if name not in hidden}
    details = {name: f"{_words(name)}: {to_text(item)}" for name, item in shown.items()}
    for_models = visible(ctx, shown)
    withhold(ctx, (details[name] for name in shown if for_models.get(name) != shown[name]))
    names = action_names(ctx, pending.tool) | {"details": ", ".join(details.values())}
    return masked(ctx, ctx.line("tool_confirmation_request", arguments=shown, **names))
