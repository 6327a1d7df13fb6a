"""TRANSFORM: filter, map, sort and limit a list."""

from typing import Any

from fanfold.abl.expressions.values import get_path, set_path, to_number, to_text
from fanfold.abl.program import Transform
from fanfold.conversation.context import AgentContext
from fanfold.conversation.rules.sensitive import hide_values


def transform(ctx: AgentContext, how: Transform) -> None:
    """A source that is no list gives an empty one."""
    env = ctx.env()
    source, items = how.source.evaluate(env), []
    for item in source if isinstance(source, list) else ():
        seen = env.bind({how.item: item})
        if how.filter is None or how.filter.holds(seen):
            items.append({name: each.evaluate(seen) for name, each in how.map.items()} or item)
    if how.sort_by is not None:
        items = _sorted(items, how, how.sort_by)
    set_path(ctx.thread.variables, how.into, items[: how.limit])
    hide_values(ctx)


def _sorted(items: list[Any], how: Transform, path: str) -> list[Any]:
    """Numbers sort as numbers, and items that lack the field come last either way."""

    def value(item: Any) -> Any:
        fields = item if isinstance(item, dict) else {}
        return get_path({how.item: item, **fields}, path)

    def key(item: Any) -> tuple[bool, float, str]:
        number = to_number(value(item))
        return number is None, number or 0, to_text(value(item))

    having = [item for item in items if value(item) is not None]
    lacking = [item for item in items if value(item) is None]
    return sorted(having, key=key, reverse=how.descending) + lacking
