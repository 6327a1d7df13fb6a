"""Holding rich content to what holds for a reply's text: guardrails, and sensitive values."""

from collections.abc import Iterator, Mapping
from typing import Any

from fanfold.abl.expressions.values import to_text
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.rules.guardrails import check_guardrails
from fanfold.conversation.rules.verdicts import Blocked, Passed

MAX_CHARS = 100_000
"""The size of one format, as JSON."""

# No pattern for a number or an address runs across it, and no word or sentence takes it along.
_BETWEEN = " ;\n"


async def guard_formats(
    ctx: AgentContext, text: str, formats: Mapping[str, Any]
) -> dict[str, Any] | Blocked:
    """The formats as they may be shown with the line `text`.

    A variant takes that line's place, so it is judged alone. Data is judged together with it.
    """
    large = [name for name, each in formats.items() if len(to_text(each)) > MAX_CHARS]
    withhold(ctx, large, f"it has more than {MAX_CHARS:,} characters")
    variants = [name for name, each in formats.items() if isinstance(each, str)]
    data = [name for name in formats if name not in variants]
    kept: dict[str, Any] = {}
    for names, beside in (*(([name], "") for name in variants), (data, text)):
        group = {name: formats[name] for name in names if name not in large}
        guarded = await guard_data(ctx, group, beside)
        if isinstance(guarded, Blocked):
            return guarded
        kept |= guarded
    return {name: kept[name] for name in formats if name in kept}


async def guard_data(
    ctx: AgentContext, data: Mapping[str, Any], beside: str = ""
) -> dict[str, Any] | Blocked:
    """Apply the guardrails to data.

    Its values are judged as one text. If an edit of that cannot be put back, none is left.
    """
    before = [to_text(leaf) for leaf in _leaves(data)]
    if not before:
        return dict(data)
    texts = [beside, *before] if beside else before
    joined = _BETWEEN.join(texts)
    verdict = await check_guardrails(ctx, "output", joined)
    if isinstance(verdict, Blocked):
        return verdict
    assert isinstance(verdict, Passed)
    if verdict.content == joined:
        return dict(data)
    after = verdict.content.split(_BETWEEN) if texts[1:] else [verdict.content]
    if len(after) != len(texts) or joined.count(_BETWEEN) >= len(texts) > 1:
        withhold(ctx, list(data), "what had to be taken out could not be taken out of one value")
        return {}
    edited = iter(after[-len(before) :])
    return {name: _with_leaves(each, edited) for name, each in data.items()}


def withhold(ctx: AgentContext, names: list[str], reason: str) -> None:
    if names:
        ctx.trace(events.rich_content_withheld, formats=names, reason=reason)


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, Mapping | list):
        for each in data.values() if isinstance(data, Mapping) else data:
            yield from _leaves(each)
    elif _is_shown(data):
        yield data


def _with_leaves(data: Any, texts: Iterator[str]) -> Any:
    """A number that was left alone stays a number."""
    if isinstance(data, Mapping):
        return {key: _with_leaves(each, texts) for key, each in data.items()}
    if isinstance(data, list):
        return [_with_leaves(each, texts) for each in data]
    if not _is_shown(data):
        return data
    return data if (text := next(texts)) == to_text(data) else text


def _is_shown(leaf: Any) -> bool:
    return leaf is not None and not isinstance(leaf, bool) and bool(to_text(leaf).strip())
