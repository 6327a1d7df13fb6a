"""The pipeline's `toolFilter`: offering a model only the tools that are most like the message."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

from fanfold.abl.program import Tool
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.locale import language_for, locale_of
from fanfold.conversation.language.retries import says_something
from fanfold.conversation.routing.policy import policy_of
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.engine.threads import in_thread
from fanfold.intents.errors import EncoderError
from fanfold.intents.local import require_runtime

_MOST_CLAUSES = 8
_EARLIER_MESSAGES = 2
_WEIGHT_OF_EARLIER = 0.8


async def hidden_tools(ctx: AgentContext, tools: Mapping[str, Tool]) -> frozenset[str]:
    """Return the tools past `maxTools`. With no encoder to rank them by, none is hidden."""
    most = policy_of(ctx).max_tools
    if most is None or len(tools) <= most:
        return frozenset()
    about = {name: f"{name.replace('_', ' ')}. {tool.description}" for name, tool in tools.items()}
    said = _weighted_texts(ctx)

    async def work(scope: Scope) -> dict[str, Any]:
        try:
            with scope.waiting():
                ranked = await in_thread(partial(_ranked, ctx.services.encoder, about, said))
        except EncoderError as error:
            return {"offered": list(about), "hidden": [], "error": str(error)}
        return {"offered": ranked[:most], "hidden": ranked[most:]}

    step = Step[dict[str, Any]]("detect")
    found = await step.run(ctx.scope.next("tool_filter"), work, [about, said, most])
    offered, hidden = found["offered"], found["hidden"]
    if "error" in found:
        ctx.trace(events.pipeline_tool_filter, offered=offered, hidden=hidden, error=found["error"])
    else:
        ctx.trace(events.pipeline_tool_filter, offered=offered, hidden=hidden)
    return frozenset(hidden)


def _weighted_texts(ctx: AgentContext) -> list[tuple[str, float]]:
    """The message and those that it may follow up, each whole and by its clauses."""
    earlier = [each.text for each in ctx.thread.history if each.role == "user"]
    messages = dict.fromkeys(earlier[-_EARLIER_MESSAGES:], _WEIGHT_OF_EARLIER)
    latest, texts = ctx.message or ctx.turn_input, dict[str, float]()
    if not messages or says_something(latest, language_for(ctx)):  # a bare yes is like no tool
        messages[latest] = 1.0
    for message, weight in messages.items():
        clauses = locale_of(ctx).text(message).clauses[:_MOST_CLAUSES]
        texts |= dict.fromkeys([message, *(message[c.start : c.end] for c in clauses)], weight)
    return list(texts.items())


def _ranked(encoder: str, about: Mapping[str, str], said: Sequence[tuple[str, float]]) -> list[str]:
    require_runtime()
    from fanfold.intents.encoder import load_encoder

    vectors = [weight * load_encoder(encoder).embed(text) for text, weight in said]
    likeness = {
        name: max(float(_vector_of(encoder, text) @ vector) for vector in vectors)
        for name, text in about.items()
    }
    return sorted(about, key=lambda name: -likeness[name])


@lru_cache(maxsize=4096)
def _vector_of(encoder: str, description: str) -> Any:
    from fanfold.intents.encoder import load_encoder

    return load_encoder(encoder).embed(description)
