"""ON_START, ON_ERROR and HOOKS."""

from itertools import takewhile
from typing import Literal

from fanfold.abl.lines import Line
from fanfold.abl.program import (
    Action,
    Body,
    Complete,
    ConditionalReply,
    ErrorHandler,
    Handoff,
    Hook,
    Hooks,
    OnStart,
    SetLanguage,
    Target,
)
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import Named, block, detach_keys, named
from fanfold.abl.reading.tables import Table, keep, reported
from fanfold.abl.sections import bodies, calls, responses, targets

_LANGUAGE = ("SET_INTERACTION_LANGUAGE", "CLEAR_INTERACTION_LANGUAGE")
_ERROR_TYPES = (
    *("default", "llm_error", "tool_error", "routing_error"),
    *("validation_error", "timeout_error", "unknown_error"),
)


def _action(cx: Context, line: Line) -> list[Action]:
    return bodies.actions(cx, [line])


def _welcome_do(cx: Context, line: Line) -> list[Action]:
    allowed = ("SET", "CALL", "HANDOFF", *_LANGUAGE)
    return bodies.actions(cx, bodies.statements(block(cx, line)), allowed)


_WELCOME = Table(
    "an ON_START branch",
    {
        "RESPOND": responses.respond,
        "DO+": _welcome_do,
        "SET/CALL/HANDOFF": reported(
            "E380", "an ON_START branch cannot hold a bare `{key}`", "put it in a `DO:` list"
        ),
    },
)


def _welcome(cx: Context, lines: list[Line]) -> Body:
    found = _WELCOME.read(cx, bodies.statements(lines))
    greeting = [found["respond"]] if "respond" in found else []
    actions = found.get("do", ())
    # The welcome comes first, but for what sets the language that it is said in.
    opening = takewhile(lambda action: not isinstance(action, Handoff), actions)
    ends = [at + 1 for at, action in enumerate(opening) if isinstance(action, SetLanguage)]
    split = max(ends, default=0)
    return Body(actions=(*actions[:split], *greeting, *actions[split:]))


_ON_START = Table(
    "ON_START",
    {
        f"actions={'/'.join(('SET', 'CALL', 'DO', *_LANGUAGE))}+": _action,
        "RESPOND": responses.respond,
        "BRANCHES+": lambda cx, line: bodies.branches(cx, line, _welcome),
        "HANDOFF": targets.handoff,
        "DELEGATE": targets.delegate,
        "WHEN": reported(
            "W496", "`{key}` beside a CALL does nothing", "indent it under the CALL that it guards"
        ),
    },
)


def read_on_start(cx: Context, lines: list[Line]) -> OnStart:
    found = _ON_START.read(cx, bodies.statements(lines))
    actions = found.pop("actions", ())
    # A handoff in a top-level DO is the top-level HANDOFF: it runs last, if no branch matched.
    for handoff in (action for action in actions if isinstance(action, Handoff)):
        found.setdefault("handoff", handoff)
    return OnStart(actions=tuple(one for one in actions if not isinstance(one, Handoff)), **found)


_HANDLER = Table(
    "an error handler",
    {
        "subtypes=SUBTYPE/SUBTYPES+": scalars.texts,
        "RESPOND": responses.respond,
        "sets=SET+": calls.assignments,
        "retries=RETRY": scalars.count,
        "RETRY_DELAY": scalars.duration,
        "RETRY_MAX_DELAY": scalars.duration,
        "RETRY_BACKOFF": scalars.choice("fixed linear exponential"),
        "THEN/ESCALATE": keep,
        "HANDOFF_TARGET": keep,
        "BACKTRACK_TO": targets.goto,
    },
)


def error_handlers(cx: Context, line: Line) -> list[ErrorHandler]:
    lines = block(cx, line)
    if lines and all(key.word in _HANDLER.keys for key in lines):
        return [_handler(cx, Named("default", line.key_at, line, "", lines))]
    return [_handler(cx, entry) for entry in named(lines, "type")]


def _handler(cx: Context, entry: Named) -> ErrorHandler:
    kind = entry.name.lower()
    if kind not in _ERROR_TYPES:
        help = cx.suggest(kind, _ERROR_TYPES) or f"the types are {', '.join(_ERROR_TYPES)}"
        message = f"no error has the type `{entry.name}`, so this handler never runs"
        cx.report("ON_ERROR_HANDLER_TYPE_DRIFT", entry.at, message, help)
    found = _HANDLER.read(cx, bodies.adopted(entry.keys))
    inline = entry.head.scalar(entry.value)
    word, rest = targets.keyword(inline)
    if word == "respond" or scalars.is_quoted(entry.value):
        found["respond"] = responses.respond(cx, inline.scalar(rest))
    elif entry.value:
        found.setdefault("then", inline)
    then = _then(cx, found)
    return ErrorHandler(type=kind, then=then, **found)


def _then(cx: Context, found: BlockValues) -> Target | Literal["continue", "retry_step"]:
    line, agent = found.pop("then", None), found.pop("handoff_target", None)
    step: Target | None = found.pop("backtrack_to", None)
    word, rest = targets.keyword(line) if line else ("handoff" if agent else "backtrack", "")
    if line and "escalate" in (word, line.word):
        targets.reaches_nobody(cx, line)
        return targets.escalate(cx, line, line.value if line.word == "escalate" else rest)
    if word == "handoff" and (rest or agent):
        return targets.handoff_target(cx, line if rest else agent, rest or agent.value)
    if word == "backtrack" and step:
        return step
    if word == "complete":
        return Complete()
    if line and word not in ("continue", "retry_step"):
        help = (
            "write CONTINUE, COMPLETE, RETRY_STEP, ESCALATE, `HANDOFF Agent`, "
            "or BACKTRACK with `BACKTRACK_TO: step`"
        )
        message = f"an error handler cannot end in `{line.value}`, so it continues"
        cx.report("FF_IGNORED_VALUE", line.value_at, message, help)
    return "retry_step" if word == "retry_step" else "continue"


_REPLY = Table("a hook's WHEN", {"RESPOND": responses.respond})


def _reply(cx: Context, line: Line) -> list[ConditionalReply]:
    found = _REPLY.read(cx, bodies.adopted(detach_keys(line)))
    when = code.condition(cx, line)
    if "respond" in found:
        return [ConditionalReply(when=when, respond=found["respond"])]
    help = "indent it under the CALL that it guards, or indent a RESPOND under it"
    cx.report("W496", line.key_at, "this WHEN guards nothing", help)
    return []


_HOOK = Table(
    "a hook",
    {
        "calls=CALL+": bodies.one(calls.call),
        "sets=SET+": calls.assignments,
        "RESPOND": responses.respond,
        "replies=WHEN+": _reply,
        "critical": scalars.boolean,
    },
)


def _hook(cx: Context, line: Line) -> Hook:
    for item in block(cx, line):
        if item.dash and item.below and item.below[0].word == "when":
            item.below[0].below += item.below[1:]
            del item.below[1:]
    return Hook(**_HOOK.read(cx, bodies.statements(line.below)))


_HOOKS = Table(
    "HOOKS",
    dict.fromkeys(["before_agent", "after_agent", "before_turn", "after_turn"], _hook),
    idle="on_* before_* after_*",
)


def read_hooks(cx: Context, lines: list[Line]) -> Hooks:
    return Hooks(**_HOOKS.read(cx, lines))
