"""INTENTS, NLU and MULTI_INTENT."""

import re
from typing import get_args

from fanfold.abl.lines import Line
from fanfold.abl.program import Intent, MultiIntent
from fanfold.abl.reading import scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import block, named, undashed
from fanfold.abl.reading.tables import Table, reported
from fanfold.abl.sections.fields import read_entities
from fanfold.common.strategies import MultiIntentStrategy

_NAME = re.compile(r"[^\W\d]\w*")
_FALLBACK = scalars.choice("when_unavailable never always")


def read_intents(cx: Context, lines: list[Line]) -> BlockValues:
    """The agent's `intents` and `lexical_fallback`."""
    found, intents = BlockValues(), dict[str, Intent]()
    for line in undashed(lines):
        name = line.key or line.text
        if name.upper() == "LEXICAL_FALLBACK":
            found["lexical_fallback"] = _FALLBACK(cx, line) or "when_unavailable"
        elif fault := _fault(line):
            cx.report("W463", line.at, f"this intent is dropped: {fault[0]}", fault[1])
            line.skip()
        elif name in intents:
            message = f"intent `{name}` is declared again; the first one counts"
            cx.report("W462", line.key_at, message, "keep one of them")
        else:
            description = scalars.unquote(line.value) if line.key else ""
            intents[name] = Intent(name=name, at=line.key_at, description=description)
    found["intents"] = tuple(intents.values())
    return found


def _fault(line: Line) -> tuple[str, str] | None:
    if not _NAME.fullmatch(line.key or line.text):
        return "its name is not one word", 'write `name: "description"`, with `_` for `-` or blanks'
    if line.key and line.value and not line.raw and not scalars.is_quoted(line.value):
        return "its description is not in quotes", f'write `{line.key}: "…"` in straight quotes'
    return None


_CATEGORY = Table("an NLU category", {"PATTERNS+": scalars.texts}, idle="description examples*")


def read_nlu(cx: Context, lines: list[Line]) -> dict[str, tuple[str, ...]]:
    """Read each category's patterns. Entities join those of ENTITIES."""
    categories = {}
    for line in lines:
        if line.word == "categories":
            for entry in named(block(cx, line), "name"):
                beside = scalars.texts(cx, entry.head.scalar(entry.value))
                categories[entry.name] = _CATEGORY.read(cx, entry.keys).get("patterns", beside)
        elif line.word == "entities":
            read_entities(cx, block(cx, line))
        else:
            help = "only `categories` and `entities` count; describe intents under INTENTS"
            listed = [item.below[0] for item in line.below if item.dash and item.below]
            for item in listed or [line]:
                cx.unsupported(item, f"`{item.text}` in NLU", help)
            line.skip()
    return categories


_MULTI_INTENT = Table(
    "MULTI_INTENT",
    {
        "enabled": scalars.boolean,
        "strategy": scalars.choice(
            " ".join(get_args(MultiIntentStrategy)), "MULTI_INTENT_INVALID_STRATEGY"
        ),
        "unknown_relationship_strategy": scalars.choice(
            "parallel sequential disambiguate", "MULTI_INTENT_INVALID_STRATEGY"
        ),
        "max_intents": scalars.number(1, 10, whole=True, code="MULTI_INTENT_INVALID_MAX_INTENTS"),
        "confidence_threshold": scalars.number(
            0, 1, code="MULTI_INTENT_INVALID_CONFIDENCE_THRESHOLD"
        ),
        "queue_max_age=queue_max_age_ms": scalars.number(0, 3_600_000, code="FF_INVALID_VALUE"),
        "advance_on_primary_response": scalars.boolean,
        **dict.fromkeys(
            ["governed_tasks/offer_policy/child_task_view", "manage_safeguard/offer_resolver"],
            reported("E465", "`{key}` cannot be set in an agent", "remove it"),
        ),
    },
    case="exact",
)


def read_multi_intent(cx: Context, lines: list[Line]) -> tuple[MultiIntent, dict[str, Line]]:
    found = _MULTI_INTENT.read(cx, lines)
    if "queue_max_age" in found:
        found["queue_max_age"] /= 1000
    return MultiIntent(**found), found.lines
