"""HANDOFF and RETURN_HANDLERS."""

import re

from fanfold.abl.lines import Line
from fanfold.abl.program import HandoffRoute, History, OnReturn, ReturnHandler, Set
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import items, named
from fanfold.abl.reading.tables import Reader, Table, reported
from fanfold.abl.sections import bodies, calls, responses, routes, targets

_ACTIONS = ("continue", "resume_intent")
_LAST_N = re.compile(r"last_([0-9]{1,9})")
_MODES = "full auto none summary_only"
_HISTORY = Table("history", {"mode": scalars.choice(f"{_MODES} last_n"), "count": scalars.positive})
_HANDLER = Table(
    "a return handler",
    {
        "RESPOND": responses.plain_respond,
        "CLEAR+": scalars.texts,
        "CONTINUE": scalars.boolean,
        "RESUME_INTENT": scalars.boolean,
    },
)


def read_return_handlers(cx: Context, lines: list[Line]) -> None:
    for entry in named(lines, "name"):
        found = _HANDLER.read(cx, bodies.adopted(entry.keys))
        if found.pop("continue", True) is False and not found.get("resume_intent"):
            help = "remove it: the parent always goes on"
            cx.unsupported(found.lines["continue"], "`CONTINUE: false`", help)
        if found.get("resume_intent") and "respond" in found:
            message = "a return handler cannot both RESPOND and RESUME_INTENT"
            at = found.lines["resume_intent"].key_at
            cx.report("HANDOFF_ON_RETURN_ACTION_AND_HANDLER", at, message, "keep one of them")
        cx.return_handlers[entry.name] = ReturnHandler(name=entry.name, **found)


def _history(cx: Context, line: Line) -> History | None:
    if last := _LAST_N.fullmatch(scalars.lowered(cx, line) or ""):
        return History(mode="last_n", count=int(last[1]))
    if line.value:
        mode = scalars.choice(_MODES)(cx, line)
        return History(mode=mode) if mode else None
    found = _HISTORY(cx, line)
    if found.get("mode") == "last_n":
        found.setdefault("count", 5)
    return History(**found)


def _return_action(cx: Context, line: Line) -> str:
    name = scalars.unquote(line.value)
    if name.lower() in _ACTIONS:
        return name.lower()
    help = cx.suggest(name, [*_ACTIONS, *cx.return_handlers])
    help = help or "write `continue`, `resume_intent`, or the name of one of RETURN_HANDLERS"
    message = f"unknown return action `{name}`; it acts as `continue`"
    cx.report("UNSUPPORTED_HANDOFF_ON_RETURN_ACTION", line.value_at, message, help)
    return "continue"


def _return_handler(cx: Context, line: Line) -> ReturnHandler | None:
    name = scalars.unquote(line.value)
    if name not in cx.return_handlers:
        cx.unknown("FF_UNKNOWN_NAME", line.value_at, "return handler", name, cx.return_handlers)
    return cx.return_handlers.get(name)


_ON_RETURN = Table(
    "ON_RETURN",
    {
        "action": _return_action,
        "handler": _return_handler,
        "resume_with": scalars.choice(
            "original_handoff_utterance latest_child_user_utterance "
            "latest_session_user_utterance forwarded_return_message"
        ),
        "MAP": targets.field_map,
        "sets=SET+": calls.assignments,
    },
)


def _on_return(cx: Context, line: Line) -> OnReturn:
    is_name = line.value and not line.value.startswith("{")
    found = _ON_RETURN.read(cx, line.block()) if is_name else _ON_RETURN(cx, line)
    if is_name and scalars.unquote(line.value) in cx.return_handlers:
        found["handler"] = _return_handler(cx, line)
    elif is_name:
        found["action"] = _return_action(cx, line)
    if "handler" in found and found["handler"].resume_intent:
        found["action"] = "resume_intent"
    return OnReturn(**found)


def _context_set(cx: Context, line: Line) -> list[Set]:
    """These are written in the target, not here."""
    own, cx.writes = cx.writes, set()
    found = calls.assignments(cx, line)
    cx.writes = own
    return found


_CARRIED: dict[str, Reader] = {
    "passes=pass+": scalars.texts,
    "summary": code.template,
    "history": _history,
    "grants=memory_grants+": routes.grants,
    "grant_memory": reported(
        "E322", "`{key}` is not a handoff key", "write `memory_grants`, with `path` and `access`"
    ),
}
_CONTEXT = Table("CONTEXT", {**_CARRIED, "sets=set+": _context_set}, case="exact")
_HANDOFF = Table(
    "a handoff",
    {
        **routes.COMMON,
        **_CARRIED,
        "returns=RETURN/EXPECT_RETURN": scalars.boolean,
        "CONTEXT": _CONTEXT,
        "ON_RETURN": _on_return,
        "ON_FAILURE": routes.on_failure("INVALID_HANDOFF_FAILURE_ACTION"),
        "asynchronous=ASYNC": scalars.boolean,
        "TIMEOUT": routes.seconds,
        "ASYNC_TIMEOUT": reported("FF_UNKNOWN_KEY", "`{key}` is ignored", "write `TIMEOUT`"),
    },
    idle="experience_mode",
)


def handoffs(cx: Context, line: Line) -> list[HandoffRoute]:
    found = []
    for keys in items(cx, line):
        read = _HANDOFF.read(cx, keys)
        if "target" not in read:
            cx.missing(keys[0], "this handoff", "TO")
            continue
        context = read.pop("context", BlockValues())
        read.update(context)
        read.lines |= context.lines
        read["remote"] = routes.take_remote(read, "asynchronous", "timeout")
        found.append(route := HandoffRoute(**routes.attributes(read)))
        _check(cx, route, read.lines)
        cx.routes[route] = read
        cx.handoff_targets.add(route.target)
        cx.read(*route.passes)
    return found


def _check(cx: Context, route: HandoffRoute, lines: dict[str, Line]) -> None:
    if route.on_return and not route.returns:
        message = "ON_RETURN does nothing, since this handoff does not return"
        at = lines["on_return"].key_at
        cx.report("HANDOFF_ON_RETURN_WITHOUT_RETURN", at, message, "add `RETURN: true`")
    if route.remote and "history" not in lines:
        message = f"the whole conversation is sent to the remote agent `{route.target}`"
        cx.report("FF_REMOTE_HISTORY", route.at, message, "choose what to send with `HISTORY:`")
    for key in ("asynchronous", "timeout"):
        if key in lines and not route.remote:
            cx.unsupported(lines[key], f"`{lines[key].key}` on a local handoff")
