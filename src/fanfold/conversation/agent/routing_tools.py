"""Routing as an agent's own loop sees it. `Router` documents each method."""

from collections.abc import Mapping, Sequence
from typing import Any

from fanfold.conversation.agent import transfers
from fanfold.conversation.agent.supervise import (
    capabilities,
    complete_after_return,
    conclude,
    execute_plan,
    supervise,
)
from fanfold.conversation.gather.fields import missing
from fanfold.conversation.router import Match, Retry, Taken
from fanfold.conversation.routing import queue, tool_specs
from fanfold.conversation.routing.catalog import label
from fanfold.conversation.routing.desk import Desk
from fanfold.conversation.routing.guards import resolve
from fanfold.conversation.routing.menu import replace_menu
from fanfold.conversation.routing.merge import summary, tell
from fanfold.conversation.routing.plan import Found, is_small_talk, make_plan
from fanfold.conversation.routing.results import TaskResult
from fanfold.conversation.routing.shapes import FANNED, Plan
from fanfold.conversation.state.outcomes import Answered, Outcome, Returning
from fanfold.conversation.state.requests import Destination, TrackedRequest
from fanfold.conversation.state.thread import Menu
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
        message = self.desk.ctx.message
        return bool(message) and await self.desk.detector.is_sure(message or "")

    async def route(self) -> Outcome | None:
        desk, ctx = self.desk, self.desk.ctx
        if not ctx.agent.routes or not ctx.message:
            return None
        if (outcome := await self.due_handoff()) is not None:
            return outcome
        if ctx.model is None and desk.detector.mode is None:
            return await self._run_due_delegates()
        if (found := await desk.detector.find(ctx.message)) is None:
            return None
        for request in found.requests:
            if request.target in desk.hidden:
                request.to = None
        if len(found.requests) == 1 and found.requests[0].intent is not None:
            ctx.intent = {
                "category": found.requests[0].intent,
                "confidence": found.requests[0].confidence,
            }
        if not any(request.to for request in found.requests) and ctx.model is None:
            if not ctx.agent.supervisor:
                return None
            if all(is_small_talk(request) for request in found.requests):
                self._greet()
        queue.unqueue(desk, found.requests)
        return await supervise(desk, found)

    async def due_handoff(self) -> Outcome | None:
        return await transfers.due_handoff(self.desk)

    def tools(self) -> list[ToolSpec]:
        desk = self.desk
        if self._closed:
            return []
        return [
            tool_specs.tool_spec(desk, name, routes)
            for name, routes in tool_specs.offered(desk).items()
        ]

    def owns(self, call: ToolCall) -> bool:
        return tool_specs.is_routing(call) and call.name not in self.desk.ctx.agent.tools

    def instructions(self) -> str:
        return tool_specs.instructions(self.desk) if self.desk.ctx.agent.routes else ""

    async def take(self, made: Sequence[ToolCall], text: str) -> Taken:
        desk, ctx = self.desk, self.desk.ctx
        if ctx.site.forwards and any(c.name == f"handoff_to_{ctx.site.parent}" for c in made):
            return Taken(["Returned."] * len(made), Returning(ctx.message))
        requests = [tool_specs.read_call(desk, call) for call in made]
        if self._closed:
            for request in requests:
                desk.drop(request, "extra_routing_call")
            return Taken(["Refused: nothing more can be routed in this turn."] * len(made))
        message = ctx.message or ctx.turn_input
        may_hold_more = (
            not self._routed and not self._one_call and tool_specs.may_hold_more(message, requests)
        )
        whole = len(requests) == 1 and not may_hold_more and not self._routed
        found = Found(requests, "calls", message if whole else requests[0].text)
        plan, reports = await self._run_calls(found, lead=text.strip())
        results = [
            self._result(c, request, reports) for c, request in zip(made, requests, strict=True)
        ]
        if self._model_goes_on(plan.strategy):
            if len(desk.untold) > 1 or plan.strategy in FANNED:
                first = next(
                    (at for at, request in enumerate(requests) if request.to is not None), 0
                )
                results[first] = summary(desk.untold)
            return Taken(results, await complete_after_return(desk))
        outcome = await self._conclude_calls(may_hold_more=may_hold_more and not plan.queued)
        if outcome is None and reports:
            results = [f"{result}\n{_SEEN}" for result in results]
        return Taken(results, outcome)

    async def _run_calls(self, found: Found, lead: str) -> tuple[Plan, list[TaskResult]]:
        desk = self.desk
        queue.unqueue(desk, found.requests)
        plan, earlier = make_plan(found, desk.policy), list(desk.untold)
        reports = await execute_plan(desk, found, plan, lead=lead)
        self._routed |= any(report.status != "refused" for report in reports)
        if any(report.task.to.kind == "handoff" and report.text for report in reports):
            # Bare values that the model read before it handed off were for it alone.
            desk.untold[:] = [r for r in desk.untold if r.text or r.failure or r not in earlier]
        return plan, reports

    async def _conclude_calls(self, *, may_hold_more: bool) -> Outcome | None:
        """Tell the results. None gives the model another round, for what it has yet to route."""
        desk = self.desk
        outcome = await conclude(desk)
        if not isinstance(outcome, Answered) or desk.agenda.ending or desk.final:
            return outcome
        if not self._routed or (may_hold_more and not self._closed):
            return None
        return await transfers.due_handoff(desk) or outcome

    def may_stream(self) -> bool:
        return not self.desk.ctx.agent.routes or bool(self.desk.untold and self._routed)

    def review(self, text: str) -> Retry | Outcome | None:
        desk, ctx = self.desk, self.desk.ctx
        if desk.untold or self._closed or not tool_specs.offered(desk):
            desk.untold.clear()  # this text is the reply that was composed from them
            return None
        answers = desk.policy.router and not text.rstrip().endswith("?")
        if not answers and not tool_specs.announces_routing(text):
            return None
        self._retries += 1
        ctx.scope.emit("routing_retry", attempt=self._retries, text=text)
        if self._retries <= ROUTING_RETRIES:
            return Retry(_REMINDER)
        return self._offer_routes() if tool_specs.announces_routing(text) else None

    async def salvage(self) -> Outcome | None:
        desk = self.desk
        if not (desk.untold or self._routed):
            return None
        await tell(desk.ctx, desk.untold)
        desk.untold.clear()
        return Answered()

    async def handoff(
        self, target: str, *, returns: bool | None = None, return_map: Mapping[str, str] = {}
    ) -> Outcome | None:
        return await transfers.handoff(self.desk, target, returns=returns, return_map=return_map)

    async def delegate(
        self, target: str, *, return_map: Mapping[str, str] = {}
    ) -> Outcome | Mapping[str, Any] | None:
        return await transfers.delegate(self.desk, target, return_map=return_map)

    async def several(self, matches: Sequence[Match]) -> Outcome | None:
        desk, message = self.desk, self.desk.ctx.message or ""
        if not desk.policy.enabled:
            return None
        rating = rate_wording(message)
        requests = [
            _flow_request(match.label.replace("_", " "), match, max(rating.hundredths - 4 * at, 55))
            for at, match in enumerate(matches)
        ]
        evidence = f", by the word {rating.word!r}" if rating.word else ", with no telling word"
        desk.ctx.scope.emit(
            "multi_intent_flow_detected",
            intents=[
                {"category": request.intent, "confidence": request.confidence}
                for request in requests
            ],
            relationship=rating.relationship,
            word=rating.word,
        )
        return await supervise(
            desk, Found(requests, "flow", message, rating.relationship, evidence)
        )

    def enqueue(self, text: str, match: Match) -> None:
        queue.enqueue(self.desk, [_flow_request(text, match, None)])

    @property
    def _one_call(self) -> bool:
        return self.desk.policy.router or not self.desk.policy.enabled

    @property
    def _closed(self) -> bool:
        """Whether the model may route no more in this turn."""
        desk = self.desk
        halted = desk.ctx.thread.escalation is not None or desk.agenda.ending or desk.paused
        for_good = any(not task.to.returns for task in desk.agenda.plan.having("open"))
        return self._routed and (self._one_call or halted or for_good)

    def _model_goes_on(self, strategy: str) -> bool:
        """Whether the model is to turn the results that it gets into the reply."""
        desk = self.desk
        if not desk.untold or desk.final or desk.replay is not None:
            return False
        several = strategy in (*FANNED, "sequential") and self._routed
        return desk.ctx.settings.runtime.merge == "model" or not several

    def _result(
        self, call: ToolCall, request: TrackedRequest, reports: Sequence[TaskResult]
    ) -> str:
        desk = self.desk
        if request.to is None:
            names = ", ".join(tool_specs.offered(desk)) or "none"
            return call.error or f"Refused: there is no such route. The valid ones are: {names}."
        for report in reports:
            if any(request is member for member in report.task.requests):
                return report.for_model() + (self._alternative() if request.refusal else "")
        return f"Not run now; the customer is told of it separately ({request.reason or request.status})."

    def _alternative(self) -> str:
        env = self.desk.ctx.env()
        true = [
            name
            for name, routes in tool_specs.offered(self.desk).items()
            if any(route.when is None or route.when.holds(env) for route in routes)
        ]
        return f" The one route that is open now is {true[0]}." if len(true) == 1 else ""

    def _offer_routes(self) -> Outcome:
        """The model will not decide, so the customer does."""
        desk, ctx = self.desk, self.desk.ctx
        options = []
        for routes in tool_specs.offered(desk).values():
            options.append(TrackedRequest(text=ctx.message or ctx.turn_input))
            resolve(ctx, options[-1], routes)
        labels = [
            label(ctx.agent, ctx.services.program, request.target or "") for request in options
        ]
        replace_menu(desk, Menu(options=options, labels=labels, guesses=True))
        return Answered()

    def _greet(self) -> None:
        desk, ctx = self.desk, self.desk.ctx
        if ctx.thread.history:
            ctx.say(ctx.line("courtesy"))
        else:
            ctx.say(ctx.line("greeting"))
            ctx.say(capabilities(desk))

    async def _run_due_delegates(self) -> Outcome | None:
        """With no model to call them, a specialist's delegates run once their WHEN is true."""
        desk, ctx = self.desk, self.desk.ctx
        if missing(ctx, ctx.agent.gather):
            return None
        return await transfers.run_due_delegates(desk) or await self.due_handoff()


def _flow_request(text: str, match: Match, hundredths: int | None) -> TrackedRequest:
    to = Destination(kind="flow", target=match.label, returns=False, jump=match.jump)
    confidence = None if hundredths is None else hundredths / 100
    return TrackedRequest(text=text, intent=match.label, confidence=confidence, to=to)
