"""Lists of actions, and the branches that hold them."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from fanfold.abl.lines import Line
from fanfold.abl.program import (
    Action,
    ActionHandler,
    Body,
    Branch,
    Complete,
    Log,
    Reaction,
    Resume,
    SetLanguage,
)
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import block, item_keys, items, named, undashed
from fanfold.abl.reading.tables import Reader, Table, unknown_key
from fanfold.abl.sections import calls, responses, targets
from fanfold.abl.sections.refused_keys import refuse_in_actions

_BARE = re.compile(r"([A-Za-z_]++)(?:\s++(.*))?")
_OWNERS = {
    **dict.fromkeys(["with", "as"], ("call",)),
    **dict.fromkeys(["return", "expect_return", "on_return"], ("delegate", "handoff")),
    **dict.fromkeys(responses.EXTRAS, ("respond",)),
}
_LOG = Table("LOG", {"MESSAGE": code.template, "LEVEL": scalars.lowered})


def one(reader: Reader) -> Callable[[Context, Line], Sequence[Action]]:
    return lambda cx, line: [] if (found := reader(cx, line)) is None else [found]


def log(cx: Context, line: Line) -> list[Log]:
    found = _LOG.read(cx, [key for key in line.block() if key.key])
    line.below = [below for below in line.below if not below.key]
    return [Log(**{"message": code.template(cx, line), **found})]


def _resume(cx: Context, line: Line) -> list[Action]:
    return [Resume()] if not line.value or scalars.boolean(cx, line) else []


def _escalate(cx: Context, line: Line) -> list[Action]:
    cx.flow_escalations.append(line.key_at)
    return [targets.escalate(cx, line, line.value)]


def do(cx: Context, line: Line) -> list[Action]:
    return actions(cx, statements(block(cx, line)))


ACTIONS: Mapping[str, Callable[[Context, Line], Sequence[Action]]] = {
    "SET": calls.assignments,
    "CLEAR": calls.clear,
    "LOG": log,
    "RESPOND": one(responses.respond),
    "CALL": one(calls.call),
    "DO": do,
    "DELEGATE": one(targets.delegate),
    "HANDOFF": one(targets.handoff),
    **dict.fromkeys(["GOTO", "THEN", "TRANSITION"], one(targets.target)),
    "COMPLETE": lambda cx, line: [] if line.value == "false" else [Complete()],
    "ESCALATE": _escalate,
    "RESUME": _resume,
    "SET_INTERACTION_LANGUAGE": lambda cx, line: [SetLanguage(language=code.assigned(cx, line))],
    "CLEAR_INTERACTION_LANGUAGE": lambda cx, line: [SetLanguage(language=None)],
}


def statements(lines: Iterable[Line]) -> list[Line]:
    """Action lines without their dashes, each keyed, and holding the keys written beside it."""
    found = undashed(lines)
    for line in found:
        bare = None if line.key else _BARE.fullmatch(line.text)
        if bare and bare[1].upper() in (*ACTIONS, "RETRY") and (bare[1].isupper() or not bare[2]):
            line.key, line.value = bare[1], bare[2] or ""
    first = next((line for line in found if line.word in responses.RICH), None)
    if first and all(line.word != "respond" for line in found):  # an empty one is to carry it
        found.insert(found.index(first), Line(first.at, first.indent, 'RESPOND: ""'))
    return adopted(found)


def adopted(lines: list[Line]) -> list[Line]:
    """Move a key such as WITH under the line that it stands beside: the last, else the next."""
    owners = {line.word: line for line in reversed(lines)}
    kept = []
    for line in lines:
        candidates = [owners[word] for word in _OWNERS.get(line.word, ()) if word in owners]
        if candidates:
            above = [owner for owner in candidates if owner.at.line <= line.at.line]
            max(above or candidates, key=lambda owner: owner.at.line).below.append(line)
        else:
            owners[line.word] = line
            kept.append(line)
    return kept


def actions(
    cx: Context, lines: list[Line], allowed: Collection[str] = ACTIONS, code: str = "FF_UNKNOWN_KEY"
) -> list[Action]:
    found: list[Action] = []
    for line in lines:
        if line.word.upper() in allowed:
            found += ACTIONS[line.word.upper()](cx, line)
        elif not refuse_in_actions(cx, line):
            unknown_key(cx, line, "a list of actions", allowed, code)
    return found


_ENDING = Table(
    "a branch",
    {
        "THEN/GOTO/TRANSITION": targets.target,
        "COLLECT+": scalars.texts,
        "RETRY": lambda cx, line: not line.value or scalars.boolean(cx, line),
    },
    repeated="W218",
)


def body(cx: Context, lines: list[Line]) -> Body:
    lines = statements(lines)
    ending = _ENDING.read(cx, [line for line in lines if line.word in _ENDING.keys])
    rest = [line for line in lines if line.word not in _ENDING.keys]
    return Body(actions=tuple(actions(cx, rest)), **ending)


def _is_test(line: Line) -> bool:
    return line.word in ("if", "condition", "else") or (
        not line.key and (line.text.upper() == "ELSE" or line.text.startswith("IF "))
    )


def opens_branch(line: Line) -> bool:
    return any(map(_is_test, line.below[:1] if line.dash else [line]))


def branch(
    cx: Context, keys: list[Line], read: Callable[[Context, list[Line]], Body] = body
) -> Branch:
    """A list item with no condition is an ELSE."""
    test = next(filter(_is_test, keys), None)
    rest = [key for key in keys if key is not test]
    if test is None or test.word == "else" or test.text.upper() == "ELSE":
        if test and test.key and test.value:
            rest.insert(0, test.part(test.value if ":" in test.value else f"THEN: {test.value}"))
        return Branch(condition=None, body=read(cx, rest))
    if not test.key:
        test.key, test.value = "IF", test.text[3:].removesuffix(":").strip()
    return Branch(condition=code.condition(cx, test), body=read(cx, rest))


def branches(
    cx: Context, line: Line, read: Callable[[Context, list[Line]], Body] = body
) -> list[Branch]:
    return [branch(cx, keys, read) for keys in items(cx, line)]


def reaction(cx: Context, lines: list[Line]) -> Reaction | None:
    """ON_SUCCESS or ON_FAIL: a body, a branch list or an inline target. Several merge."""
    plain: list[Line] = []
    found = []
    for line in lines:
        if line.value:
            plain.append(_inline(cx, line))
            continue
        for child in line.block():
            if opens_branch(child):
                found.append(branch(cx, item_keys(child)))
            else:
                plain.append(child)
    return Reaction(body=body(cx, plain), branches=tuple(found)) if lines else None


def _inline(cx: Context, line: Line) -> Line:
    """The value of `ON_FAIL: value`, as the line that a body would hold."""
    word, rest = targets.keyword(line)
    if scalars.unquote(line.value) in cx.steps:
        line.key = "THEN"
    elif word in ("respond", "goto", "then") and rest:
        line.key, line.value = word, rest
    else:
        line.key = "RESPOND" if line.raw or scalars.is_quoted(line.value) else "THEN"
    return line


def action_handlers(cx: Context, line: Line) -> list[ActionHandler]:
    found = []
    for entry in named(block(cx, line), "action"):
        tests = [key for key in entry.keys if key.word == "condition"]
        rest = [key for key in entry.keys if key.word != "condition"]
        if entry.value:
            rest.insert(0, _inline(cx, entry.head))
        conditions = [code.condition(cx, test, bound=("action",)) for test in tests]
        condition = conditions[-1] if conditions else None
        found.append(ActionHandler(id=entry.name, condition=condition, body=body(cx, rest)))
    return found
