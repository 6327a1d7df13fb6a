"""Planning: one pure function from requests and settings to what is run, queued, asked or dropped.

Requests are named by their index. Each lands in exactly one of a plan's parts.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fanfold.common.strategies import MultiIntentStrategy
from fanfold.conversation.ledger import DropReason
from fanfold.conversation.routing.catalog import SMALL_TALK
from fanfold.conversation.routing.layout import (
    Dropped,
    Plan,
    PlannedTask,
    arrange,
    with_split_requests,
)
from fanfold.conversation.routing.policy import Policy
from fanfold.conversation.routing.strategies import fans_out
from fanfold.conversation.state.requests import Source, TrackedRequest
from fanfold.conversation.state.thread import StrategyName
from fanfold.intents.request import Relationship
from fanfold.intents.wording import is_pleasantry

_RELATIONSHIP_OF_CALLS: dict[str, Relationship] = {
    "parallel": "independent",
    "sequential": "dependent",
    "disambiguate": "ambiguous",
}


@dataclass(frozen=True, slots=True)
class Found:
    """Requests, each with the route that it resolved to, and how they were found."""

    requests: Sequence[TrackedRequest]
    source: Source
    message: str
    relationship: Relationship | None = None
    evidence: str = ""
    """What the relationship rests on, for the trace."""


def make_plan(found: Found, policy: Policy) -> Plan:
    """A request that has a status already is left out."""
    return with_split_requests(_plan_unsplit(found, policy), found.requests)


def _plan_unsplit(found: Found, policy: Policy) -> Plan:
    requests = found.requests
    open_ = [
        index
        for index, request in enumerate(requests)
        if request.status is None and (request.split_from is None or request.to is None)
    ]
    if requests and not open_:
        return Plan("none", "every request has been dealt with")
    unfit = {index: drop for index in open_ if (drop := _unfit(index, found, policy))}
    live = [index for index in open_ if index not in unfit]
    if not live:
        plan = _nothing_to_route(found, policy, unfit)
    elif found.source in ("choice", "rule"):
        plan = _single(live[0], "it was chosen" if found.source == "choice" else "a rule fired")
    elif found.source == "calls":
        plan = _plan_calls(live, found, policy)
    elif found.source == "flow":
        plan = _plan_flow(live, found, policy)
    elif _model_may_serve(found, policy, unfit):
        plan = _undecided(live, found, policy, "a request has no route, but may have a tool")
    else:
        plan = _plan_classified(live, found, policy)
    if plan.strategy == "model":  # the model reads the whole message, and speaks for all of it
        unrouted = [index for index, drop in unfit.items() if drop.reason == "no_route"]
        silent = [replace(drop, told=False) for i, drop in unfit.items() if i not in unrouted]
        plan = replace(plan, deferred=(*plan.deferred, *unrouted), dropped=(*plan.dropped, *silent))
        return replace(plan, tier="guided") if _is_guided(plan, found, policy) else plan
    return replace(plan, dropped=(*plan.dropped, *unfit.values()))


def _is_guided(plan: Plan, found: Found, policy: Policy) -> bool:
    """Whether the message is one request, with an intent that is worth telling the model of."""
    alone = len(plan.deferred) == 1 and all(each.reason == "small_talk" for each in plan.dropped)
    if not alone or policy.hint is None or found.source not in ("classifier", "fallback"):
        return False
    return _confidence(found, plan.deferred[0]) >= policy.hint


def relationship_of(found: Found) -> Relationship | None:
    """The one that was stated, or else the one that the routes suggest. None for one request."""
    every = [index for index, each in enumerate(found.requests) if each.split_from is None]
    return _relationship(every, found, found.relationship) if len(every) > 1 else None


def is_small_talk(request: TrackedRequest) -> bool:
    return request.intent in SMALL_TALK or (request.intent is None and is_pleasantry(request.text))


def _unfit(index: int, found: Found, policy: Policy) -> Dropped | None:
    request = found.requests[index]
    if request.to is not None:
        return None
    if is_small_talk(request):
        return Dropped(index, "small_talk")
    if found.source == "calls":
        return Dropped(index, "invalid_call")
    if request.intent is None:
        return Dropped(index, "no_intent", told=True)
    known = found.source == "local" or request.intent in policy.categories
    return Dropped(index, "no_route" if known else "unknown_category", told=True)


def _nothing_to_route(found: Found, policy: Policy, unfit: dict[int, Dropped]) -> Plan:
    declined = policy.decline is not None and not policy.has_tools and bool(unfit)
    for index, drop in unfit.items():
        confidence = found.requests[index].confidence or 0
        declined &= drop.reason == "no_intent" and confidence >= (policy.decline or 0)
    if declined:
        return Plan("none", "the message is out of scope", tier="short_circuit")
    if policy.can_defer and found.source != "calls":
        return Plan("model", "no request has a route", tier="autonomous")
    return Plan("none", "no request has a route")


def _model_may_serve(found: Found, policy: Policy, unfit: dict[int, Dropped]) -> bool:
    unrouted = any(drop.reason == "no_route" for drop in unfit.values())
    return unrouted and policy.can_defer and policy.has_tools and found.source != "local"


def _plan_calls(live: list[int], found: Found, policy: Policy) -> Plan:
    """The model has decided what to run, so no threshold filters its calls."""
    if len(live) == 1:
        return _single(live[0], "the model made one routing call")
    if policy.router or not policy.enabled:
        why = "a router makes one call" if policy.router else "multi-intent handling is off"
        extra = [Dropped(index, "extra_routing_call", told=True) for index in live[1:]]
        return replace(_single(live[0], why), dropped=tuple(extra))
    stated = _RELATIONSHIP_OF_CALLS[policy.unknown_relationship]
    return _by_strategy(live, live[0], found, policy, _relationship(live, found, stated), None)


def _plan_flow(live: list[int], found: Found, policy: Policy) -> Plan:
    kept = [index for index in live if _confidence(found, index) >= policy.threshold]
    kept, overflow = kept[: policy.max_intents], kept[policy.max_intents :]
    served = kept if len(kept) > 1 else live[:1]
    dropped = [
        Dropped(i, "overflow", told=True) if i in overflow else Dropped(i, "below_threshold")
        for i in live
        if i not in served
    ]
    if len(kept) < 2:
        why = "fewer than two matches are kept, so the first branch runs"
        return Plan("model", why, deferred=(live[0],), dropped=tuple(dropped))
    alone = replace(policy, no_fan_out="a flow has one thread")
    plan = _by_strategy(kept, kept[0], found, alone, found.relationship or "ambiguous", None)
    return replace(plan, dropped=(*plan.dropped, *dropped))


def _plan_classified(live: list[int], found: Found, policy: Policy) -> Plan:
    primary = max(live, key=lambda index: (_confidence(found, index), -index))
    if len(live) == 1 or not policy.enabled:
        others = [Dropped(i, "multi_intent_off", told=True) for i in live if i != primary]
        return replace(_plan_lone(primary, found, policy), dropped=tuple(others))
    firm = [index for index in live if _confidence(found, index) >= policy.threshold]
    if found.source == "local" and firm and firm != live:  # one doubt holds up no other request
        plan = _plan_classified(firm, found, policy)
        weak = [Dropped(index, "below_threshold", told=True) for index in live if index not in firm]
        return replace(plan, dropped=(*plan.dropped, *weak))
    relationship = _relationship(live, found, found.relationship)
    if _is_high_confidence(live, found, policy):
        return _plan_high_confidence(live, found, policy, relationship)
    if policy.guided is None or min(_confidence(found, i) for i in live) < policy.guided:
        return _undecided(live, found, policy, "a request is under the guided threshold")
    kept = [i for i in live if i == primary or _confidence(found, i) >= policy.threshold]
    if len(kept) > 1:
        plan = _by_strategy(kept, primary, found, policy, relationship, policy.max_intents)
    elif found.source == "local":
        plan = _undecided(live, found, policy, "the requests are under the confidence threshold")
        kept = live
    else:
        plan = _single(primary, "the other requests are under the confidence threshold")
    weak = [Dropped(index, "below_threshold") for index in live if index not in kept]
    return replace(plan, tier="guided", dropped=(*plan.dropped, *weak))


def _plan_lone(index: int, found: Found, policy: Policy) -> Plan:
    by_model = found.source != "local" and policy.can_defer
    needed = policy.short_circuit if by_model else policy.threshold
    if policy.can_defer and (word := _veto(found, policy)):
        return _undecided([index], found, policy, f"the word {word!r} vetoes a short circuit")
    if needed is None or _confidence(found, index) < needed:
        return _undecided([index], found, policy, "the request is under the confidence threshold")
    return replace(_single(index, "one request, over the threshold"), tier="short_circuit")


def _is_high_confidence(live: list[int], found: Found, policy: Policy) -> bool:
    requests = [found.requests[index] for index in live]
    return (
        policy.short_circuit is not None
        and all(
            request.to is not None or request.intent in SMALL_TALK for request in found.requests
        )
        and all(
            request.refusal is None and (request.confidence or 0) >= policy.short_circuit
            for request in requests
        )
        and len({(request.to.kind, request.to.index) for request in requests if request.to}) > 1
        and _veto(found, policy) is None
    )


def _plan_high_confidence(
    live: list[int], found: Found, policy: Policy, relationship: Relationship
) -> Plan:
    if relationship == "ambiguous":
        plan = _undecided(
            live, found, policy, "confidence is high, but the relationship is unclear"
        )
        return replace(plan, relationship=relationship)
    strategy: StrategyName
    if policy.strategy == "graph":
        strategy, why = "graph", "it is declared"
    else:
        strategy = "parallel" if relationship == "independent" else "sequential"
        why = f"confidence is high and the requests are {relationship}, whatever the strategy"
    plan = arrange(strategy, why, live, found.requests, relationship, policy.no_fan_out)
    return replace(plan, tier="short_circuit")


def _by_strategy(
    live: list[int],
    primary: int,
    found: Found,
    policy: Policy,
    relationship: Relationship,
    bound: int | None,
) -> Plan:
    strategy, why = _resolve(policy.strategy, relationship)
    if strategy == "primary_queue" and not policy.may_offer:
        strategy, why = "sequential", "the customer could not take up an offer from the queue"
    if strategy == "primary_queue":
        queued, full = _within([i for i in live if i != primary], bound, "queue_full")
        plan = replace(_single(primary, why), strategy=strategy, queued=queued, dropped=full)
    elif strategy == "disambiguate":
        menu, full = _within(live, bound, "menu_full")
        plan = Plan(strategy, why, menu=menu, dropped=full)
    else:
        plan = arrange(strategy, why, live, found.requests, relationship, policy.no_fan_out)
    return replace(plan, relationship=relationship)


def _resolve(declared: MultiIntentStrategy, relationship: Relationship) -> tuple[StrategyName, str]:
    if declared != "auto" and not fans_out(declared):
        return declared, "it is declared"
    if relationship == "ambiguous":
        return "disambiguate", "it is unclear how the requests relate"
    if declared == "auto":
        return "sequential", "`auto` never fans out"
    if declared == "parallel" and relationship == "dependent":
        return "sequential", "dependent requests never fan out"
    return declared, "it is declared"


def _relationship(live: list[int], found: Found, stated: Relationship | None) -> Relationship:
    one_agent = len({found.requests[index].target for index in live}) == 1
    if stated != "ambiguous" and any(found.requests[index].needs for index in live):
        return "dependent"
    if stated is None:
        all_routed = all(request.to is not None for request in found.requests)
        return "dependent" if one_agent and all_routed else "ambiguous"
    return "dependent" if one_agent and stated == "independent" else stated


def _undecided(live: list[int], found: Found, policy: Policy, why: str) -> Plan:
    """What planning will not decide goes to the model or, where none is to, to the customer."""
    if policy.can_defer and (found.source != "local" or _veto(found, policy)):
        return Plan("model", why, tier="autonomous", deferred=tuple(live))
    menu, full = _within(live, policy.max_intents, "menu_full")
    return Plan("disambiguate" if len(menu) > 1 else "guess", why, menu=menu, dropped=full)


def _single(index: int, why: str) -> Plan:
    return Plan("single", why, tasks=(PlannedTask((index,)),))


def _within(
    indexes: list[int], bound: int | None, reason: DropReason
) -> tuple[tuple[int, ...], tuple[Dropped, ...]]:
    kept = indexes[:bound]
    return tuple(kept), tuple(Dropped(i, reason, told=True) for i in indexes[len(kept) :])


def _confidence(found: Found, index: int) -> float:
    return found.requests[index].confidence or 0.0


def _veto(found: Found, policy: Policy) -> str | None:
    return next((word for word in policy.veto_words if has_phrase(found.message, word)), None)


def has_phrase(message: str, phrase: str) -> bool:
    """Whether the message holds these whole words, in any case."""
    words = r"\s+".join(map(re.escape, phrase.split()))
    return bool(words) and re.search(rf"(?<!\w){words}(?!\w)", message, re.IGNORECASE) is not None
