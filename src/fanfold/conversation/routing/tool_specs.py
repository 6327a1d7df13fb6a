"""Routes as a model sees them: tools to call, and what its calls and its words amount to."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.wording import in_words
from fanfold.abl.program import Agent, Route
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather import schema
from fanfold.conversation.routing.catalog import categories, purpose
from fanfold.conversation.routing.guards import is_enabled, kind_of, routes_to
from fanfold.conversation.routing.merge import HOW_TO_MERGE
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.routing.values import sources_of, trusted_names
from fanfold.conversation.state.requests import TrackedRequest
from fanfold.conversation.visible_message import restored
from fanfold.intents.classifier import read_needs
from fanfold.intents.wording import is_filler, says_dependent
from fanfold.models.protocol import ToolCall, ToolSpec

_JSON_TYPES = {"number": "number", "float": "number", "integer": "integer", "boolean": "boolean"}
_WORDS_OF_A_REQUEST = 3
_SAME_REQUEST = 0.5  # the share of their words that two wordings have in common
_BETWEEN_CLAUSES = re.compile(r"[,;.!?\n]|\b(?:and|also|plus)\b", re.IGNORECASE)

_FIND = (
    "You route the customer's requests to specialists, with the {} tools. Give each call the "
    "customer's own words for its request. A greeting or thanks is no request. If a tool is only "
    "for when a value is known, and the customer has not given it, ask for it. Never say that you "
    "are passing something on: make the call."
)
SEEN = "(The customer has seen this answer.)"
_IF_SEEN = (
    "The customer has seen no result unless it says so. Do not repeat one that they have seen: "
    "route any request that you held back, or else reply with nothing, or with only what still "
    "needs saying."
)
_ONE = "Make one routing call at most."
_TOGETHER = (
    "Find every request in the message. Call together only requests that do not need each "
    "other's results. Hold a request that needs another's result for your next round."
)
_GRAPH = (
    "Find every request in the message, and make all the calls together. Where a request needs "
    "the results of others, list those calls in `needs`, counting your routing calls from 0."
)
_PASSING_ON = re.compile(
    r"\b(?:pass|transfer|connect|hand|rout|forward|put|direct|redirect|switch|refer|send)\w*"
    r" (?:you (?:\w+ )?(?:to|with|over|through|on|along|now)\b"
    r"|(?:this|that|it|your \w+) (?:over|through|on|along|off)\b"
    r"|(?:\w+ ){0,3}to (?:\w+ ){0,3}(?:specialist|team|agent|department|colleague|desk)s?\b)"
    r"|\b(?:bring|loop)(?:ing)? in\b|\b(?:transferring|handing (?:off|over)|delegating)\b"
    r"|\b(?:specialist|team|agent|colleague) will (?:take (?:it|this|over)|be (?:right )?with you)",
    re.IGNORECASE,
)


def offered(ctx: AgentContext) -> dict[str, list[Route]]:
    """The routes that the model may call, by tool name."""
    tools: dict[str, list[Route]] = {}
    for route in ctx.agent.routes:
        if route.target not in ctx.routing.hidden and is_enabled(ctx, route):
            tools.setdefault(f"{kind_of(route)}_to_{route.target}", []).append(route)
    return tools


def routing_instructions(ctx: AgentContext) -> str:
    """Return the prompt's routing instructions, which are empty if there is nothing to route to."""
    if not (kinds := sorted({f"{name.partition('_to_')[0]}_to_" for name in offered(ctx)})):
        return ""
    policy, find = policy_of(ctx), _FIND.format(" and ".join(kinds))
    how = _GRAPH if policy.strategy == "graph" else _TOGETHER
    if policy.router or not policy.enabled:
        how = _ONE + (" Do not answer requests yourself." if policy.router else "")
    return f"{find} {how}\n\n{HOW_TO_MERGE} {_IF_SEEN}"


def tool_spec(ctx: AgentContext, name: str, routes: Sequence[Route], env: Env) -> ToolSpec:
    target = ctx.services.program.agents.get(routes[0].target)
    intents, when = _conditions_in_words(ctx.agent, *routes)
    about = [purpose(route, env) for route in routes]
    about += intents
    if not any(about) and target is not None:
        about.append(target.goal.render(env))
    about.append(when)
    properties: dict[str, Any] = {}
    for passed in argument_names(ctx, routes):
        field = target.fields.get(passed) if target else None
        properties[passed] = {"type": _JSON_TYPES.get(field.type if field else "", "string")}
        properties[passed] |= {"description": schema.about(field)} if field else {}
    properties["request"] = {"type": "string", "description": "The customer's words for this."}
    if policy_of(ctx).strategy == "graph":
        properties["needs"] = {"type": "array", "items": {"type": "integer"}}
    parameters = {"type": "object", "properties": properties, "required": ["request"]}
    return ToolSpec(name, "\n".join(dict.fromkeys(filter(None, about))), parameters)


@lru_cache(maxsize=4096)
def _conditions_in_words(agent: Agent, *routes: Route) -> tuple[Sequence[str], str]:
    """The descriptions of the intents that the routes test, and a line on when to use them."""
    intents = {intent.name: intent.description for intent in agent.intents}
    tested = [intents.get(category, "") for route in routes for category in categories(route)]
    conditions = [route.when and in_words(route.when) for route in routes]
    when = "; or when ".join(map(str, dict.fromkeys(conditions)))
    return tested, f"Use it when {when}" if all(conditions) else ""


def argument_names(ctx: AgentContext, routes: Sequence[Route]) -> list[str]:
    """The names that a routing call may give values for."""
    fed = [(name, path) for route in routes for name, path in sources_of(route).items()]
    if not fed:
        return []
    trusted = {name for route in routes for name in trusted_names(ctx, route)}
    may_write = ctx.model_access.may_write
    trusted.update(name for name, path in fed if not (may_write(name) and may_write(path)))
    return list(dict.fromkeys(name for name, _ in fed if name not in trusted))


def read_call(ctx: AgentContext, call: ToolCall) -> tuple[TrackedRequest, list[Route]]:
    """The request that a call stands for, and the routes that it names: none if it is invalid."""
    arguments, routing = call.arguments or {}, ctx.routing
    kind, _, target = call.name.partition("_to_")
    text = arguments.get("request")
    text = (
        restored(ctx, ctx.message or ctx.turn_input, text.strip()) if isinstance(text, str) else ""
    )
    # A request that was classified first keeps its line in the ledger.
    known = next((request for request in routing.deferred if request.target == target), None)
    known = known or _unplaced(ctx, text)
    request = known or TrackedRequest(text=ctx.message or ctx.turn_input)
    routing.deferred = [other for other in routing.deferred if other is not known]
    request.text, request.needs = text or request.text, list(read_needs(arguments.get("needs")))
    request.split_from = None
    routes = [] if call.error or target in routing.hidden else routes_to(ctx.agent, target, kind)
    names = argument_names(ctx, routes)
    request.arguments = {name: value for name, value in arguments.items() if name in names}
    for name, value in request.arguments.items():
        if isinstance(value, str):
            request.arguments[name] = restored(ctx, request.text, value)
    if barred := [
        n for n in arguments if n not in names and any(n in sources_of(r) for r in routes)
    ]:
        ctx.emit(events.routing_arguments_refused, target=target, fields=barred)
    return request, routes


def _unplaced(ctx: AgentContext, text: str) -> TrackedRequest | None:
    """The request that these words are for, among those that the classifier found no route for."""
    deferred, words = ctx.routing.deferred, set(_words(text))
    unrouted = [*(each for each in deferred if each.to is None), *ctx.ledger.unplaced]

    def shared(request: TrackedRequest) -> float:
        own = set(_words(request.text))
        return len(own & words) / max(min(len(own), len(words)), 1)

    if (request := max(unrouted, key=shared, default=None)) is None:
        return None
    is_only = len(unrouted) == 1 and not ctx.routing.taken and not any(r.to for r in deferred)
    if not is_only and shared(request) < _SAME_REQUEST:
        return None
    ctx.ledger.reopen(request)
    request.intent = request.confidence = None
    return request


def announces_routing(text: str) -> bool:
    """Whether the text says that the customer is being passed on, and asks nothing."""
    return not text.rstrip().endswith("?") and _PASSING_ON.search(text) is not None


def may_hold_more(message: str, requests: Sequence[TrackedRequest]) -> bool:
    """Whether the calls leave out a part of the message that could be a request held for later."""
    said, quotes = (
        " ".join(_words(message)),
        [" ".join(_words(request.quote)) for request in requests],
    )
    if says_dependent(message):
        return said not in quotes
    # Only a model that quotes the customer shows by its quotes what it has left out.
    if not all(quote in said for quote in quotes):
        return False
    clauses = [" ".join(_words(clause)) for clause in _BETWEEN_CLAUSES.split(message)]
    return any(
        len(clause.split()) >= _WORDS_OF_A_REQUEST
        and not any(clause in quote or quote in clause for quote in quotes)
        and not is_filler(clause)
        for clause in clauses
    )


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())
