"""A turn, from the stored state to what is committed at its end."""

import json
from copy import deepcopy
from functools import partial
from typing import Any, Literal

from fanfold.conversation import buttons, delivery, escalation, events, memory
from fanfold.conversation.agent.admission import name_escalated
from fanfold.conversation.agent.calling_off import withdraw_questions
from fanfold.conversation.agent.confirmation import summary_of
from fanfold.conversation.agent.run import abandon, run_turn
from fanfold.conversation.context import AgentContext
from fanfold.conversation.credentials import keep_credentials, keep_variables
from fanfold.conversation.delivery_tracker import DeliveryTracker
from fanfold.conversation.earlier_calls import EarlierCalls, keep_earlier_doubts
from fanfold.conversation.gather.acting import has_side_effects
from fanfold.conversation.gather.locale import locale_of
from fanfold.conversation.language.text import yes_or_no
from fanfold.conversation.ledger import Ledger
from fanfold.conversation.provenance import note_origin
from fanfold.conversation.reply import BETWEEN, ReplyBuffer, ReplyStream
from fanfold.conversation.result import turn_data
from fanfold.conversation.routing.child import accounted
from fanfold.conversation.routing.halting import forget_choice_if_acted
from fanfold.conversation.routing.naming import line_about
from fanfold.conversation.routing.remote_tasks import cancel_unfinished
from fanfold.conversation.routing.returns import write
from fanfold.conversation.rules import unread
from fanfold.conversation.rules.carried_text import hide_carried, texts_in
from fanfold.conversation.rules.sensitive import hide_answer, learns_late
from fanfold.conversation.services import Services
from fanfold.conversation.state.outcomes import Completed, Failed
from fanfold.conversation.state.records import READING, TurnInput
from fanfold.conversation.state.requests import RequestStatus, TrackedRequest
from fanfold.conversation.state.thread import HistoryEntry, State, Thread, UndeliveredReply
from fanfold.conversation.traffic import Tally
from fanfold.conversation.uploads import asking_for_files, upload_of
from fanfold.engine.codec import dumps
from fanfold.engine.dispatch import Job
from fanfold.engine.errors import Suspended
from fanfold.engine.journal import ConversationUpdate, Ending, RunSpec, StoredMessage
from fanfold.engine.redaction import scrub, scrub_json
from fanfold.engine.run import Caller, Rules
from fanfold.engine.scope import Scope
from fanfold.engine.secret_refs import from_stored, to_stored
from fanfold.models.earlier_replies import prompts_in

MAX_RESUMES = 3


def turn_job(services: Services, spec: RunSpec, *, attended: bool = True) -> Job:
    """The reply of a turn that is not `attended` is kept, to be delivered with the next."""
    given, settings = TurnInput(**from_stored(spec.input)), services.settings
    turn = _Turn(services, given, attended)
    rules = Rules(
        model_slots=settings.runtime.max_model_calls,
        process_model_slots=settings.runtime.max_model_calls_total,
        count_model_calls=True,
        limits=settings.limits,
    )
    caller = Caller(spec.user_id, given.channel, given.context, given.direct)
    clean_up = partial(cancel_unfinished, settings=settings)
    return Job(spec, turn.play, turn.cancel, rules, caller, clean_up=clean_up)


def _began_in_an_earlier_release(scope: Scope) -> bool:
    claim = scope.run.claim
    return bool(claim.records) and json.loads(claim.spec.input).get("reading") != READING


class _Turn:
    def __init__(self, services: Services, given: TurnInput, attended: bool) -> None:
        self._attended = attended
        self._notices: list[str] = []
        self._services = services
        self._given = given
        self._ctx: AgentContext | None = None
        self._recalled: dict[str, Any] = {}
        self._for_person: escalation.CustomerMessage | None = None
        self._readers: list[str] = []
        """The agents with guardrails that the message is bound for, as far as is known at first."""

    async def play(self, scope: Scope) -> Ending:
        ctx, state = self._open(scope), self._state
        if scope.run.claim.resumes > MAX_RESUMES:
            self._note(ctx, "failed", f"it was resumed {MAX_RESUMES} times and never finished")
            self._apologise(ctx, None)
            return self._ending(ctx, "failed")
        if self._given.type == "cancel" and any(state.thread.open_questions()):
            withdraw_questions(ctx)
            state.actions = {}
            return self._ending(ctx, "cancelled")
        if _began_in_an_earlier_release(scope):
            scope.run.earlier_prompts = prompts_in(await self._services.store.events(scope.run.id))
        missed = await self._delivery.find_missed(scope)
        if missed is not None and self._delivery.must_read_first(missed):
            await self._deliver(ctx, missed)
            return self._ending(ctx)
        self._delivery.catch_up(scope)
        if self._given.type == "human":
            self._take_from_person(ctx)
        elif self._for_person is not None:
            await unread.screen_for_person(ctx, state.guards)
            self._note(ctx, "escalated", "it is for the person")
            await self._for_person.pass_on()
        elif state.completed:
            await self._refuse(ctx, "the conversation is complete")
            ctx.say(ctx.line("conversation_complete"))
        elif self._given.reply_to and ctx.reply_to is None:
            await self._refuse(ctx, "its reply_to names nothing that is open")
            ctx.say(ctx.line("reply_stale"))
            self._ask_again(ctx)
        elif self._may_answer_the_person(ctx):
            await self._refuse(ctx, "it may answer the person, who wrote after the question")
            self._ask_again(ctx)
        elif self._given.attachments and not (ctx.upload or ctx.reply_to or ctx.turn_input.strip()):
            self._report_unused_files(ctx)
            self._ask_again(ctx)
        elif ctx.message is not None or not state.started:
            try:
                return await self._run_agent(ctx)
            except Suspended as waiting:
                return self._pending(ctx, waiting.due)
        return self._ending(ctx)

    def _may_answer_the_person(self, ctx: AgentContext) -> bool:
        asked = {question.id for question in ctx.thread.open_questions()}
        if ctx.reply_to or not ctx.message or asked.isdisjoint(self._state.overtaken):
            return False
        text = locale_of(ctx).text(ctx.message)
        return any(clause.opener in ("yes", "weak_yes", "no") for clause in text.clauses) or any(
            yes_or_no(word.text, text.language) for word in text.words
        )

    def _ask_again(self, ctx: AgentContext) -> None:
        for question in ctx.thread.open_questions():
            ctx.say(question.text)
        self._delivery.seen.difference_update(self._state.overtaken)
        self._state.overtaken = []

    async def _deliver(self, ctx: AgentContext, missed: UndeliveredReply) -> None:
        self._for_person = None
        await self._refuse(ctx, "the reply before it had not been delivered")
        if missed.message != self._given.fingerprint:
            ctx.say(ctx.line("reply_missed"))
        ctx.say(missed.text)
        for question in ctx.thread.open_questions():
            if question.text not in missed.text:
                ctx.say(question.text)
        for thread in ctx.thread.walk():
            for pending in thread.progress.pending:
                pending.asked_at = ctx.scope.now().timestamp()

    async def _refuse(self, ctx: AgentContext, reason: str) -> None:
        """No agent gets the message. It is stored, so guardrails still say what to hide of it."""
        if ctx.turn_input:
            await unread.screen_unread(ctx, self._state.guards, ctx.turn_input)
        self._note(ctx, "refused", reason)

    async def _run_agent(self, ctx: AgentContext) -> Ending:
        state, services = self._state, self._services
        self._recalled = await memory.recall(ctx.scope, services.store, services.program)
        ctx.remembered = deepcopy(self._recalled)
        opening, state.started = not state.started, True
        state.overtaken = []
        await self._screen_text_of_a_press(ctx)
        ended = await run_turn(ctx, opening=opening)
        if opening and not (ctx.thread.progress.started or ctx.routing.handed_over):
            state.started = False  # a guardrail has discarded the message, so ON_START is still due
        outcome = accounted(ctx, ended)
        state.completed = isinstance(outcome, Completed)
        asked = list(ctx.thread.open_questions())
        state.actions = buttons.of_reply(ctx.scope.run.id, ctx.buttons, asked)
        if (call := ctx.thread.escalation) is not None:
            unread.note_guards(ctx, state)
            others = [name for name in state.guards if name not in (ctx.agent.name, call.agent)]
            await unread.screen_for_person(ctx, others)
            ctx.thread.escalation = None
            name_escalated(ctx)
            if not await escalation.escalate(ctx, state, call):
                for request in ctx.ledger.having("escalated"):
                    ctx.ledger.settle(request, "failed", "no person could be reached")
        elif isinstance(outcome, Failed):
            self._apologise(ctx, outcome)
            no_model = isinstance(ended, Failed) and ended.code == "llm_error"
            return self._ending(ctx, "failed" if no_model else None)
        elif ctx.ledger and not (ctx.reply.lines or ctx.reply.rich):
            done = next(iter(ctx.ledger.having("answered")), None)
            ctx.say(line_about(ctx, "request_done", [done]) if done else ctx.line("greeting"))
        self._report_repeats(ctx)
        self._account_for_files(ctx)
        return self._ending(ctx)

    def _account_for_files(self, ctx: AgentContext) -> None:
        """A step that has had the files closes its question, or asks a new one."""
        thread = ctx.thread
        asking = asking_for_files([*thread.open_questions(), *thread.suspended_questions()])
        if self._given.attachments and (ctx.upload is None or ctx.upload.question in asking):
            self._report_unused_files(ctx, silently=bool(set(asking) - self._delivery.seen))

    def _report_unused_files(self, ctx: AgentContext, *, silently: bool = False) -> None:
        ctx.emit(events.attachment_unused, count=len(self._given.attachments))
        if not silently:  # a new prompt for a file tells the customer as much
            ctx.say(ctx.line("attachment_unused"))

    async def _screen_text_of_a_press(self, ctx: AgentContext) -> None:
        """Agents read the button's own words, so other text that came with it is screened here."""
        text, words = ctx.turn_input, ctx.message or ""
        if text and text not in (words, buttons.label_of(words)):
            ctx.turn_input = await unread.screen_unread(ctx, self._state.guards, text) or words

    def _report_repeats(self, ctx: AgentContext) -> None:
        """The customer may have meant a new request, so they hear that it was not served as one.

        Beside an open question nothing is offered, as a yes could then be for either.
        """
        asking = any(ctx.thread.open_questions())
        for call in ctx.scope.side_effects.taken_over():
            line = ctx.line("request_repeated", summary=summary_of(ctx, call), asking=asking)
            if line not in self._notices:
                self._notices.append(line)
                ctx.say(line)

    def _apologise(self, ctx: AgentContext, failure: Failed | None) -> None:
        doubted = ctx.scope.side_effects.doubted(ctx.scope)
        in_doubt = doubted or (failure is not None and failure.code == "in_doubt")
        stock = "request_in_doubt" if in_doubt else "error_default"
        advice = failure.advice if failure else None
        ctx.say(advice or line_about(ctx, stock, [TrackedRequest(text=ctx.turn_input)]))

    def _pending(self, ctx: AgentContext, due: float) -> Ending:
        """Remote agents are still out. No state is committed: waking replays the whole turn."""
        for request in ctx.ledger.having(None):
            ctx.ledger.settle(request, "waiting", "a remote agent has yet to answer")
        ctx.reply.lines = [self._stream.shown] if self._stream.shown else []
        ctx.say(ctx.line("request_pending"))
        result = scrub_json(dumps(turn_data(ctx, "pending", at_rest=True)))
        return Ending("waiting", result, due=due)

    def cancel(self, scope: Scope) -> Ending:
        """Keep the text that was shown, and the answers of branches that had finished."""
        ctx = self._ctx or self._open(scope)
        ctx.reply.lines = [self._stream.shown] if self._stream.shown else []
        abandon(ctx)
        ctx.thread.escalation = None
        self._note(ctx, "cancelled", None)
        return self._ending(ctx, "cancelled")

    def _open(self, scope: Scope) -> AgentContext:
        services, given, stored = self._services, self._given, scope.run.claim.conversation
        keep_credentials(services, given.context)
        self._state = state = State(thread=Thread(agent=services.entry))
        if stored is not None and stored.state is not None:
            data = from_stored(stored.state)
            self._state = state = State.model_validate(data)
            if '"doubts":["' in stored.state:
                keep_earlier_doubts(scope, data["thread"])
        here = [thread.agent for thread in state.thread.walk() if thread.elsewhere is None]
        if gone := [name for name in here if name not in services.program.agents]:
            scope.emit(events.conversation_restarted, reason=f"the project no longer has {gone[0]}")
            kept = state.thread.variables if state.thread.agent == services.entry else {}
            state.thread = Thread(
                agent=services.entry, variables=kept, history=state.thread.history
            )
        keep_variables(services, given.variables)
        write(state.thread.variables, given.variables)
        for path in given.variables:
            note_origin(services.program, state.thread, path, ["system"])
        if learns_late(services.program, state.thread.agent):
            scope.sensitive.veil()
        self._earlier = texts_in(state.thread)
        hide_answer(scope, services.program, state.thread, given.text)
        self._stream = ReplyStream(scope)
        self._tally = Tally(state)
        self._delivery = DeliveryTracker(
            services.store, state, given, self._stream, attended=self._attended
        )
        message = given.text if given.type == "message" else None
        press = buttons.resolve(services.program, state, given.reply_to) if given.reply_to else None
        self._ctx = AgentContext(
            services=services,
            scope=scope,
            thread=state.thread,
            message=(press and press.words) or message,
            turn_input=message or "",
            reply=ReplyBuffer(self._stream),
            remembered={},
            run_child=run_turn,
            ledger=Ledger(scope),
            reply_to=press.reply_to if press else None,
            unanswerable=delivery.unanswerable_confirmations(state, given),
            upload=upload_of(state.thread, given.attachments, given.reply_to),
        )
        self._ctx.earlier_calls.left += state.earlier_calls
        unread.note_guards(self._ctx, state)
        at_work = {thread.agent for thread in state.thread.walk()}
        self._readers = [name for name in state.guards if state.escalation or name in at_work]
        if state.escalation is not None and message is not None:
            state.escalation.wrote_again = state.escalation.answered
            self._for_person = escalation.CustomerMessage(self._ctx, state.escalation, given.files)
        if _began_in_an_earlier_release(scope):
            agents = services.program.agents.values()
            acting = {
                name
                for each in agents
                for name in each.tools
                if has_side_effects(services, each, name)
            }
            once = {
                name
                for tools in services.tools.values()
                for name, tool in tools.items()
                if not tool.idempotent
            }
            self._ctx.earlier_calls.left += EarlierCalls.of_run(scope, acting, once).left
        return self._ctx

    def _take_from_person(self, ctx: AgentContext) -> None:
        given, call = self._given, self._state.escalation
        if given.text:
            ctx.say(given.text)
            ctx.thread.history.append(HistoryEntry(role="assistant", text=given.text))
            ctx.emit(events.human_message, text=given.text)
            self._state.overtaken = [question.id for question in ctx.thread.open_questions()]
        if call is not None:
            if given.text:
                call.answered, call.wrote_again = True, False
            if given.resolve:
                decision = given.resolve if isinstance(given.resolve, str) else None
                escalation.resolve(ctx, self._state, call, decision)

    def _note(self, ctx: AgentContext, status: RequestStatus, reason: str | None) -> None:
        """Enter a message that no agent attended to in the ledger."""
        if ctx.turn_input and not ctx.ledger:
            ctx.ledger.record(TrackedRequest(text=ctx.turn_input), status, reason)

    def _ending(
        self, ctx: AgentContext, aborted: Literal["failed", "cancelled"] | None = None
    ) -> Ending:
        state, scope = self._state, ctx.scope
        status = "escalated" if state.escalation else "completed" if state.completed else "active"
        now = scope.now().timestamp()
        unread.note_guards(ctx, state)
        if aborted is not None:
            unread.hide_unscreened(ctx, self._readers, for_person=self._for_person is not None)
        hide_carried(scope, self._services.program, state.thread, self._earlier)
        state.earlier_calls = ctx.earlier_calls.left if any(state.thread.open_questions()) else []
        forget_choice_if_acted(ctx)
        calls = self._delivery.account_for_calls(ctx, self._notices, aborted)
        messages = _messages(self._given, ctx, now)
        data = turn_data(ctx, aborted or status, at_rest=status != "active")
        if aborted != "cancelled":  # or else it is part of what was shown
            data["reply"] = BETWEEN.join(filter(None, (self._delivery.lead, data["reply"])))
        self._delivery.record_reply(ctx, data["reply"], calls, aborted)
        entry = None if self._given.type == "human" else self._tally.close(ctx, aborted)
        return Ending(
            status=aborted or "completed",
            result=scrub_json(dumps(data)),
            has_failures=bool(ctx.routing.failed_tools)
            or any(request.status in ("failed", "timed_out") for request in ctx.ledger),
            conversation=ConversationUpdate(
                status,
                to_stored(dumps(state.model_dump())),
                messages,
                escalation.urgency(state.escalation),
                self._for_person.unsent if self._for_person else None,
                entry,
            ),
            memory=memory.changes(ctx, self._recalled),
        )


def _messages(given: TurnInput, ctx: AgentContext, now: float) -> list[StoredMessage]:
    """What the turn adds to the transcript."""
    sender = scrub_json(dumps(given.message_id)), scrub_json(dumps(given.author))

    def stored(role: str, text: str, *sender: str, **content: list[Any]) -> list[StoredMessage]:
        content = {key: each for key, each in content.items() if each}
        message = StoredMessage(role, dumps(scrub(text)), ctx.scope.run.id, now, *sender)
        return [message._replace(content=scrub_json(dumps(content)))] if text or content else []

    if given.type == "human":
        return stored("human", ctx.reply.text, *sender)
    return [
        *stored("user", ctx.turn_input, *sender, attachments=given.files),
        *stored("assistant", ctx.reply.text, rich_content=ctx.reply.rich_content),
    ]
