"""Digressions and sub-intents: what interrupts a waiting step."""

from fanfold.abl.lines import Line
from fanfold.abl.program import Action, Delegate, Digression, Handoff
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import block, items
from fanfold.abl.reading.tables import Reader, Table, keep_all
from fanfold.abl.sections import bodies

_FINAL = ("resume", "goto", "then", "transition", "handoff", "complete", "escalate")
_IN_DO = [name for name in bodies.ACTIONS if name not in ("LOG", "DO")]
_FLAT = ("CLEAR", "SET", "CALL", "RESPOND", "DELEGATE", "GOTO", "RESUME")
_IN_SUB_INTENT = ("CLEAR", "SET", "CALL", "LOG", "RESPOND")

_MATCH: dict[str, Reader] = {
    "INTENT": scalars.name,
    "KEYWORDS+": scalars.texts,
    "CONDITION": code.condition,
}
_DIGRESSION = Table(
    "a digression",
    {**_MATCH, "DO+": keep_all, f"flat={'/'.join(_FLAT)}+": keep_all},
    unknown="E268",
)
_SUB_INTENT = Table(
    "a sub-intent", {**_MATCH, f"flat={'/'.join(_IN_SUB_INTENT)}+": keep_all}, idle="resume"
)


def digressions(cx: Context, line: Line) -> list[Digression]:
    found = []
    for keys in items(cx, line):
        read = _DIGRESSION.read(cx, bodies.statements(keys))
        flat = _in_order(read.pop("flat", ()), _FLAT)
        listed = [child for do in read.pop("do", ()) for child in block(cx, do)]
        if flat and listed:
            message = f"`{flat[0].key}` cannot stand beside DO"
            cx.report("E268", flat[0].key_at, message, "move it into the DO list")
        actions = [*bodies.actions(cx, flat), *_do(cx, listed)]
        if digression := _digression(cx, keys[0], read, actions):
            _note_intent(cx, digression.intent, read.lines["intent"])
            found.append(digression)
    return found


def _in_order(lines: tuple[Line, ...], order: tuple[str, ...]) -> list[Line]:
    return sorted(lines, key=lambda line: order.index(line.word.upper()))


def _do(cx: Context, listed: list[Line]) -> list[Action]:
    for line in listed:
        if not line.dash:
            cx.report("E260", line.at, "an action in DO needs a dash", f"write `- {line.text}`")
    found: list[Action] = []
    final = None
    for line in bodies.statements(listed):
        if final:
            message = f"nothing can follow `{final.key}`, which ends the digression"
            cx.report("E264", line.key_at, message, f"put `{final.key}` last")
        actions = bodies.actions(cx, [line], _IN_DO, "E261")
        final = line if actions and line.word in _FINAL else None
        found += actions
    for action in found:
        if isinstance(action, Delegate) and not action.returns:
            message = "a digression's delegate must return"
            cx.report("E265", action.at, message, "add `RETURN: true` below it")
        if isinstance(action, Handoff) and action.returns:
            message = "a digression's handoff cannot return"
            help = "remove `RETURN: true`, or use DELEGATE"
            cx.report("DIGRESSION_HANDOFF_MUST_BE_TERMINAL", action.at, message, help)
    return found


def _note_intent(cx: Context, intent: str, line: Line) -> None:
    if intent.casefold() in cx.digression_intents:
        message = f"this flow already has a digression for `{intent}`"
        cx.report("DUPLICATE_DIGRESSION_INTENT", line.value_at, message, "rename or merge them")
    cx.digression_intents.add(intent.casefold())


def sub_intents(cx: Context, line: Line) -> list[Digression]:
    found = []
    for keys in items(cx, line):
        read = _SUB_INTENT.read(cx, bodies.statements(keys))
        flat = _in_order(read.pop("flat", ()), _IN_SUB_INTENT)
        for key in (key for call in flat if call.word == "call" for key in call.below):
            message = f"a sub-intent's CALL takes no `{key.key or key.text}`"
            cx.report("E203", key.key_at, message, "write `CALL: tool(name: value)`")
        if digression := _digression(cx, keys[0], read, bodies.actions(cx, flat)):
            found.append(digression)
    return found


def _digression(
    cx: Context, head: Line, read: BlockValues, actions: list[Action]
) -> Digression | None:
    if "intent" not in read:
        cx.missing(head, "this item", "INTENT")
        return None
    if " " in read["intent"]:
        read["keywords"] = (*read.get("keywords", ()), read["intent"])
    return Digression(actions=tuple(actions), **read)
