"""Routing as an agent's own loop sees it. `Router` documents each method."""

from collections.abc import Mapping, Sequence
from typing import Any

from fanfold.conversation.gather.fields import missing
from fanfold.conversation.outcomes import Answered, Outcome, Returning
from fanfold.conversation.router import Match, Retry, Taken
from fanfold.conversation.routing import authored, calls, queue
from fanfold.conversation.routing.catalog import label
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.guards import resolve
from fanfold.conversation.routing.menu import replace_menu
from fanfold.conversation.routing.merge import summary, tell
from fanfold.conversation.routing.plan import Found, is_small_talk, make_plan
from fanfold.conversation.routing.report import Report
from fanfold.conversation.routing.serve import (
    capabilities,
    carry_out,
    complete_after_return,
    conclude,
    serve,
)
from fanfold.conversation.routing.shapes import FANNED, Plan
from fanfold.conversation.state import Ask, Destination, Menu
from fanfold.intents.wording import rate_wording
from fanfold.models.protocol import ToolCall, ToolSpec

ROUTING_RETRIES = 2
_REMINDER = (
    "Nothing was passed on, and the customer has not seen that text. Make the routing call now, "
    "or else ask the customer one question."
)
_SEEN = (
    "The customer has seen this answer. If you held a request back, route it now. Otherwise "
    "reply with nothing, or with only what still needs saying."
)


class Supervisor:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self._retries = 0
        self._routed = False

    async def is_sure(self) -> bool:
        message = self.desk.act.message
        return bool(message) and await self.desk.detector.is_sure(message or "")

    async def route(self) -> Outcome | None:
        desk, act = self.desk, self.desk.act
        if not act.agent.routes or not act.message:
            return None
        if (outcome := await self.due_handoff()) is not None:
            return outcome
        if act.model is None and desk.detector.mode is None:
            return await self._run_due_delegates()
        if (found := await desk.detector.find(act.message)) is None:
            return None
        for ask in found.asks:
            if ask.target in desk.hidden:
                ask.to = None
        if len(found.asks) == 1 and found.asks[0].intent is not None:
            act.intent = {"category": found.asks[0].intent, "confidence": found.asks[0].confidence}
        if not any(ask.to for ask in found.asks) and act.model is None:
            if not act.agent.supervisor:
                return None
            if all(is_small_talk(ask) for ask in found.asks):
                self._greet()
        queue.unqueue(desk, found.asks)
        return await serve(desk, found)

    async def due_handoff(self) -> Outcome | None:
        return await authored.due_handoff(self.desk)

    def tools(self) -> list[ToolSpec]:
        desk = self.desk
        if self._closed:
            return []
        return [calls.tool_spec(desk, name, routes) for name, routes in calls.offered(desk).items()]

    def owns(self, call: ToolCall) -> bool:
        return calls.is_routing(call) and call.name not in self.desk.act.agent.tools

    def instructions(self) -> str:
        return calls.instructions(self.desk) if self.desk.act.agent.routes else ""

    async def take(self, made: Sequence[ToolCall], text: str) -> Taken:
        desk, act = self.desk, self.desk.act
        if act.seat.forwards and any(c.name == f"handoff_to_{act.seat.parent}" for c in made):
            return Taken(["Returned."] * len(made), Returning(act.message))
        asks = [calls.read_call(desk, call) for call in made]
        if self._closed:
            for ask in asks:
                desk.drop(ask, "extra_routing_call")
            return Taken(["Refused: nothing more can be routed in this turn."] * len(made))
        message = act.message or act.turn_input
        may_hold_more = (
            not self._routed and not self._one_call and calls.may_hold_more(message, asks)
        )
        whole = len(asks) == 1 and not may_hold_more and not self._routed
        found = Found(asks, "calls", message if whole else asks[0].text)
        plan, reports = await self._run_calls(found, lead=text.strip())
        results = [self._result(c, ask, reports) for c, ask in zip(made, asks, strict=True)]
        if self._model_goes_on(plan.strategy):
            if len(desk.unsaid) > 1 or plan.strategy in FANNED:
                first = next((at for at, ask in enumerate(asks) if ask.to is not None), 0)
                results[first] = summary(desk.unsaid)
            return Taken(results, await complete_after_return(desk))
        outcome = await self._conclude_calls(may_hold_more=may_hold_more and not plan.queued)
        if outcome is None and reports:
            results = [f"{result}\n{_SEEN}" for result in results]
        return Taken(results, outcome)

    async def _run_calls(self, found: Found, lead: str) -> tuple[Plan, list[Report]]:
        desk = self.desk
        queue.unqueue(desk, found.asks)
        plan, earlier = make_plan(found, desk.policy), list(desk.unsaid)
        reports = await carry_out(desk, found, plan, lead=lead)
        self._routed |= any(report.fate != "refused" for report in reports)
        if any(report.task.to.kind == "handoff" and report.text for report in reports):
            # Bare values that the model read before it handed off were for it alone.
            desk.unsaid[:] = [r for r in desk.unsaid if r.text or r.failure or r not in earlier]
        return plan, reports

    async def _conclude_calls(self, *, may_hold_more: bool) -> Outcome | None:
        """Tell the results. None gives the model another round, for what it has yet to route."""
        desk = self.desk
        outcome = await conclude(desk)
        if not isinstance(outcome, Answered) or desk.agenda.ending or desk.final:
            return outcome
        if not self._routed or (may_hold_more and not self._closed):
            return None
        return await authored.due_handoff(desk) or outcome

    def may_stream(self) -> bool:
        return not self.desk.act.agent.routes or bool(self.desk.unsaid and self._routed)

    def review(self, text: str) -> Retry | Outcome | None:
        desk, act = self.desk, self.desk.act
        if desk.unsaid or self._closed or not calls.offered(desk):
            desk.unsaid.clear()  # this text is the reply that was composed from them
            return None
        answers = desk.policy.router and not text.rstrip().endswith("?")
        if not answers and not calls.announces_routing(text):
            return None
        self._retries += 1
        act.scope.emit("routing_retry", attempt=self._retries, text=text)
        if self._retries <= ROUTING_RETRIES:
            return Retry(_REMINDER)
        return self._offer_routes() if calls.announces_routing(text) else None

    async def salvage(self) -> Outcome | None:
        desk = self.desk
        if not (desk.unsaid or self._routed):
            return None
        await tell(desk.act, desk.unsaid)
        desk.unsaid.clear()
        return Answered()

    async def handoff(
        self, target: str, *, returns: bool | None = None, return_map: Mapping[str, str] = {}
    ) -> Outcome | None:
        return await authored.handoff(self.desk, target, returns=returns, return_map=return_map)

    async def delegate(
        self, target: str, *, return_map: Mapping[str, str] = {}
    ) -> Outcome | Mapping[str, Any] | None:
        return await authored.delegate(self.desk, target, return_map=return_map)

    async def several(self, matches: Sequence[Match]) -> Outcome | None:
        desk, message = self.desk, self.desk.act.message or ""
        if not desk.policy.enabled:
            return None
        rating = rate_wording(message)
        asks = [
            _flow_ask(match.label.replace("_", " "), match, max(rating.hundredths - 4 * at, 55))
            for at, match in enumerate(matches)
        ]
        evidence = f", by the word {rating.word!r}" if rating.word else ", with no telling word"
        desk.act.scope.emit(
            "multi_intent_flow_detected",
            intents=[{"category": ask.intent, "confidence": ask.confidence} for ask in asks],
            relationship=rating.relationship,
            word=rating.word,
        )
        return await serve(desk, Found(asks, "flow", message, rating.relationship, evidence))

    def enqueue(self, text: str, match: Match) -> None:
        queue.enqueue(self.desk, [_flow_ask(text, match, None)])

    @property
    def _one_call(self) -> bool:
        return self.desk.policy.router or not self.desk.policy.enabled

    @property
    def _closed(self) -> bool:
        """Whether the model may route no more in this turn."""
        desk = self.desk
        halted = desk.act.thread.escalation is not None or desk.agenda.ending or desk.paused
        for_good = any(not task.to.returns for task in desk.agenda.work.having("open"))
        return self._routed and (self._one_call or halted or for_good)

    def _model_goes_on(self, strategy: str) -> bool:
        """Whether the model is to turn the results that it gets into the reply."""
        desk = self.desk
        if not desk.unsaid or desk.final or desk.replay is not None:
            return False
        several = strategy in (*FANNED, "sequential") and self._routed
        return desk.act.settings.runtime.merge == "model" or not several

    def _result(self, call: ToolCall, ask: Ask, reports: Sequence[Report]) -> str:
        desk = self.desk
        if ask.to is None:
            names = ", ".join(calls.offered(desk)) or "none"
            return call.error or f"Refused: there is no such route. The valid ones are: {names}."
        for report in reports:
            if any(ask is member for member in report.task.asks):
                return report.for_model() + (self._alternative() if ask.refusal else "")
        return f"Not run now; the customer is told of it separately ({ask.reason or ask.fate})."

    def _alternative(self) -> str:
        env = self.desk.act.env()
        true = [
            name
            for name, routes in calls.offered(self.desk).items()
            if any(route.when is None or route.when.holds(env) for route in routes)
        ]
        return f" The one route that is open now is {true[0]}." if len(true) == 1 else ""

    def _offer_routes(self) -> Outcome:
        """The model will not decide, so the customer does."""
        desk, act = self.desk, self.desk.act
        options = []
        for routes in calls.offered(desk).values():
            options.append(Ask(text=act.message or act.turn_input))
            resolve(act, options[-1], routes)
        labels = [label(act.agent, act.services.program, ask.target or "") for ask in options]
        replace_menu(desk, Menu(options=options, labels=labels, guesses=True))
        return Answered()

    def _greet(self) -> None:
        desk, act = self.desk, self.desk.act
        if act.thread.history:
            act.say(act.line("courtesy"))
        else:
            act.say(act.line("greeting"))
            act.say(capabilities(desk))

    async def _run_due_delegates(self) -> Outcome | None:
        """With no model to call them, a specialist's delegates run once their WHEN is true."""
        desk, act = self.desk, self.desk.act
        if missing(act, act.agent.gather):
            return None
        return await authored.run_due_delegates(desk) or await self.due_handoff()


def _flow_ask(text: str, match: Match, hundredths: int | None) -> Ask:
    to = Destination(kind="flow", target=match.label, returns=False, jump=match.jump)
    confidence = None if hundredths is None else hundredths / 100
    return Ask(text=text, intent=match.label, confidence=confidence, to=to)
