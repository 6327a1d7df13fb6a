"""The settings that planning obeys: an agent's own, over the project's."""

from dataclasses import dataclass
from typing import TypeVar

from fanfold.abl.program import Agent, Pipeline
from fanfold.common.strategies import MultiIntentStrategy
from fanfold.conversation.context import AgentContext, CallSite
from fanfold.conversation.routing.catalog import classifier_intents
from fanfold.settings import Settings
from fanfold.settings.schema import ToolFilter

T = TypeVar("T")
_MAX_TOOLS = 6


@dataclass(frozen=True, slots=True)
class Policy:
    """An agent's settings for planning.

    `no_fan_out` says why the agent may not fan out, and is None if it may.

    `can_defer` says that a model is at hand to decide what planning will not, and `has_tools`
    that it could serve a request that has no route. Unless it `may_offer`, the agent is one that
    the customer cannot answer, so nothing would ever leave its queue.
    """

    enabled: bool = True
    strategy: MultiIntentStrategy = "primary_queue"
    unknown_relationship: str = "parallel"
    max_intents: int = 3
    threshold: float = 0.6
    queue_max_age: float = 600.0
    advance_on_answer: bool = True
    pipeline: bool = False
    short_circuit: float | None = 0.85
    guided: float | None = 0.5
    hint: float | None = 0.5
    """The confidence from which the model is told of a lone intent."""
    overlaps: bool = False
    """The model is asked while the classifier runs."""
    max_tools: int | None = None
    decline: float | None = None
    veto_words: tuple[str, ...] = ()
    topic_change: float = 0.85
    categories: frozenset[str] = frozenset()
    router: bool = False
    no_fan_out: str | None = None
    may_offer: bool = True
    can_defer: bool = True
    has_tools: bool = False


def policy_of(ctx: AgentContext) -> Policy:
    key = "policy", ctx.thread.agent, ctx.site.in_branch, ctx.site.may_ask
    return ctx.services.derive(
        key, lambda: _policy(ctx.agent, ctx.settings, ctx.site, has_model=ctx.model is not None)
    )


def _policy(agent: Agent, settings: Settings, site: CallSite, *, has_model: bool) -> Policy:
    multi, usual = agent.multi_intent, settings.multi_intent
    own, project = agent.execution.pipeline, settings.pipeline
    short, bridge, veto = project.short_circuit, project.intent_bridge, project.keyword_veto
    pipeline = project.enabled and own.enabled is not False
    bridged = _or(own.intent_bridge, bridge.enabled)
    signals = bridged and _or(own.multi_intent_signal, bridge.multi_intent_signal)
    declines = bridged and _or(own.out_of_scope_decline, bridge.out_of_scope_decline)
    sure = _or(own.confidence_threshold, short.confidence_threshold)
    decline = _or(own.programmatic_threshold, bridge.programmatic_threshold)
    vetoes = pipeline and _or(own.keyword_veto, veto.enabled)
    returning = _or(own.parent_return_min_confidence, project.parent_return.min_confidence)
    return Policy(
        enabled=_or(multi.enabled, usual.enabled),
        strategy=_or(multi.strategy, usual.strategy),
        unknown_relationship=_or(
            multi.unknown_relationship_strategy, usual.unknown_relationship_strategy
        ),
        max_intents=_or(multi.max_intents, usual.max_intents),
        threshold=_or(multi.confidence_threshold, usual.confidence_threshold),
        queue_max_age=_or(multi.queue_max_age, usual.queue_max_age_ms / 1000),
        advance_on_answer=_or(multi.advance_on_primary_response, usual.advance_on_primary_response),
        pipeline=pipeline,
        short_circuit=sure if pipeline and _or(own.short_circuit, short.enabled) else None,
        guided=_or(own.guided_threshold, bridge.guided_threshold) if signals else None,
        hint=_or(own.guided_threshold, bridge.guided_threshold) if bridged else None,
        overlaps=pipeline and _or(own.mode, project.mode) == "parallel",
        max_tools=_max_tools(own, project.tool_filter) if pipeline else None,
        decline=decline if pipeline and declines and agent.intents else None,
        veto_words=(*_or(own.veto_keywords, veto.keywords), *agent.tools) if vetoes else (),
        topic_change=_or(returning, sure),
        categories=frozenset(intent.name for intent in classifier_intents(agent)),
        router=agent.role == "router",
        no_fan_out=_why_no_fan_out(agent, site.in_branch),
        may_offer=site.may_ask,
        can_defer=has_model,
        has_tools=bool(agent.tools),
    )


def _max_tools(own: Pipeline, usual: ToolFilter) -> int | None:
    """A filter may hide a tool that is needed, so there is none unless one is asked for."""
    switches = (own.tool_filter, own.max_tools, usual.enabled, usual.max_tools)
    asked = next((each for each in switches if each is not None), False)
    return (own.max_tools or usual.max_tools or _MAX_TOOLS) if asked else None


def _why_no_fan_out(agent: Agent, in_branch: bool) -> str | None:
    if not agent.supervisor:
        return "only a supervisor fans out"
    if agent.role == "router":
        return "a router does not fan out"
    return "a branch cannot start a fan-out" if in_branch else None


def _or(own: T | None, usual: T) -> T:
    return usual if own is None else own
