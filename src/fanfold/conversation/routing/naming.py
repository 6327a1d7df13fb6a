"""How a stock line names a request: by a few of its words, and never by the whole message."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.context import AgentContext
from fanfold.conversation.language import plain
from fanfold.conversation.routing.catalog import label
from fanfold.conversation.routing.policy import policy_of
from fanfold.conversation.rules.sensitive import masked
from fanfold.conversation.state.requests import TrackedRequest

_LONGEST_QUOTE = 60
_CLOSING = ".?!"


def line_about(
    ctx: AgentContext, key: str, requests: Sequence[TrackedRequest], **names: Any
) -> str:
    """The line, with `request` to name the requests, and `about` to stand for them in a sentence.

    `about` is "that" where they are all that the customer has just written.
    """
    name = name_of(ctx, requests)
    whole = _is_whole(ctx, requests)
    about = ctx.line("request_this") if whole else f'"{name.rstrip(_CLOSING)}"'
    own_words = whole and ctx.own_line(key)  # an author's line may quote what it likes
    return ctx.line(key, request=words_of(requests) if own_words else name, about=about, **names)


def name_of(ctx: AgentContext, requests: Sequence[TrackedRequest]) -> str:
    """A short quotation or, failing that, what the request was taken for, with its values."""
    words = " ".join(words_of(requests).split())
    if len(words) <= _LONGEST_QUOTE and not _is_whole(ctx, requests):
        return masked(ctx, words)
    request = requests[0]
    guessed = request.ranking and (request.confidence or 0) < policy_of(ctx).threshold
    if request.to is None or request.to.kind == "flow" or guessed:
        return masked(ctx, shorten(words, _LONGEST_QUOTE, placeholder="…"))
    declared = any(intent.name == request.intent for intent in ctx.agent.intents)
    name = label(
        ctx.agent, ctx.services.program, (declared and request.intent) or request.to.target
    )
    values = ", ".join(
        to_text(request.values[each]) for each in request.stated if request.values.get(each)
    )
    return masked(
        ctx, shorten(name, _LONGEST_QUOTE, placeholder="…") + (f" ({values})" if values else "")
    )


def words_of(requests: Sequence[TrackedRequest]) -> str:
    return "; ".join(request.text for request in requests)


def is_earlier_message(ctx: AgentContext, request: TrackedRequest) -> bool:
    """Whether it is all of a message before this one, to which this one may have been added."""
    said = (plain(entry.text) for entry in ctx.thread.history if entry.role == "user")
    words = plain(request.text)
    earlier = {words, words.removesuffix(f" {plain(ctx.turn_input)}")}
    return not earlier.isdisjoint(said) and not _is_whole(ctx, [request])


def _is_whole(ctx: AgentContext, requests: Sequence[TrackedRequest]) -> bool:
    return any(plain(request.text) == plain(ctx.turn_input) for request in requests)
