"""One step of a flow."""

from collections.abc import Sequence

from fanfold.abl.lines import Line
from fanfold.abl.program import Condition, Set, Step
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import Named
from fanfold.abl.reading.tables import Table, keep_all, reported
from fanfold.abl.sections import (
    attachments,
    bodies,
    calls,
    digressions,
    lifecycle,
    parallel,
    responses,
    targets,
)
from fanfold.abl.sections.gather import step_gather
from fanfold.abl.sections.refused_keys import refuse_in_step
from fanfold.abl.sections.transforms import transform

_OUTCOMES = ("on_success", "on_partial", "on_fail", "on_failure", "on_result")
_LIFTED = {"call": _OUTCOMES, "check": _OUTCOMES, "parallel": (*_OUTCOMES, "max_concurrency")}


def _available_tools(cx: Context, line: Line) -> tuple[str, ...]:
    names = scalars.texts(cx, line)
    for name in names:
        if name not in cx.tools:
            help = cx.suggest(name, cx.tools) or "give its signature under `TOOLS:`"
            cx.report("FF_UNDECLARED_TOOL", line.span(name), f"unknown tool `{name}`", help)
    return tuple(name for name in names if name in cx.tools)


def _exit_when(cx: Context, line: Line) -> Condition | None:
    found = code.condition(cx, line)
    return None if found.always else found


def _context_updates(cx: Context, line: Line) -> bool | tuple[str, ...]:
    if line.value in ("true", "false"):
        return line.value == "true"
    names = scalars.texts(cx, line)
    for name in names:
        cx.write(name, line.span(name))
        if name not in cx.variables:
            help = cx.suggest(name, cx.variables) or "declare it under MEMORY `session`"
            message = f"`{name}` is not a declared session variable"
            cx.report("REASONING_CONTEXT_UPDATES_INVALID", line.span(name), message, help)
    return names


_STEP = Table(
    "a step",
    {
        "REASONING": scalars.boolean,
        "RESPOND": responses.respond,
        "AWAIT_ATTACHMENT": attachments.await_attachment,
        "GATHER": step_gather,
        "SET+": keep_all,
        "CALL": calls.call,
        "PARALLEL": parallel.parallel,
        "MAX_CONCURRENCY": scalars.number(1, whole=True, code="FF_INVALID_VALUE"),
        "ON_SUCCESS+": keep_all,
        "ON_PARTIAL+": keep_all,
        "ON_FAIL/ON_FAILURE+": keep_all,
        "ON_RESULT": lambda cx, line: tuple(bodies.branches(cx, line)),
        "ON_INPUT": lambda cx, line: tuple(bodies.branches(cx, line)),
        "THEN/GOTO": targets.target,
        "DO+": bodies.do,
        "CLEAR": calls.clear,
        "LOG+": bodies.log,
        "CHECK": code.condition,
        "PRESENT": code.template,
        "PROMPT": code.template,
        "CORRECTIONS": scalars.boolean,
        "COMPLETE_WHEN": code.condition,
        "MAX_ATTEMPTS": scalars.positive,
        "ON_EXHAUSTED": targets.target,
        "GOAL": code.template,
        "BEHAVIOR+": code.templates,
        "STEP_CONSTRAINTS+": code.templates,
        "AVAILABLE_TOOLS": _available_tools,
        "EXIT_WHEN": _exit_when,
        "MAX_TURNS": scalars.positive,
        "CONTEXT_UPDATES": _context_updates,
        "DIGRESSIONS+": digressions.digressions,
        "SUB_INTENTS+": digressions.sub_intents,
        "ON_ERROR+": lifecycle.error_handlers,
        "TRANSFORM": transform,
        "buttons=ACTIONS+": responses.buttons,
        f"rich={'/'.join(responses.RICH).upper()}+": keep_all,
        "ON_ACTION+": bodies.action_handlers,
        "WHEN": reported(
            "FLOW_STEP_WHEN_IGNORED", "`{key}` on a step does nothing", "use CHECK or ON_RESULT"
        ),
        "PERSONA/BEHAVIOR_PROFILE/PROFILE": reported(
            "W498", "`{key}` on a step does nothing", "use the step's GOAL or BEHAVIOR"
        ),
    },
    idle="message_key",
    repeated="W218",
)


def read_step(cx: Context, entry: Named) -> Step:
    keys = bodies.adopted(_own_keys(cx, entry.keys))
    _check_once(cx, keys)
    found = _STEP.read(cx, keys)
    _check(cx, entry, found)
    lines = found.lines
    found["gather"], prompt = found.get("gather", ((), None))
    found.setdefault("prompt", prompt)
    if (response := lines.get("respond") or lines.get("rich")) and "gather" in lines:
        found["respond_before_gather"] = response.at.line < lines["gather"].at.line
    calling = lines.get("call") or lines.get("parallel")
    above, below = _sets(cx, found.pop("set", ()), calling)
    entering = (*found.pop("clear", ()), *above, *found.pop("log", ()), *found.pop("do", ()))
    failures = found.pop("on_fail", ())
    of_check = {line: _belongs_to_check(line, lines.get("check"), calling) for line in failures}
    return Step(
        name=entry.name,
        at=entry.at,
        actions=entering,
        rich=responses.without_text(cx, found.pop("rich", ())),
        sets_after_call=tuple(below),
        on_success=bodies.reaction(cx, found.pop("on_success", ())),
        on_partial=bodies.reaction(cx, found.pop("on_partial", ())),
        on_fail=bodies.reaction(cx, [line for line in failures if not of_check[line]]),
        on_check_fail=bodies.reaction(cx, [line for line in failures if of_check[line]]),
        **found,
    )


def _own_keys(cx: Context, keys: list[Line]) -> list[Line]:
    """A step's keys, with the outcomes written under its CALL, PARALLEL or CHECK among them."""
    found = []
    for key in keys:
        if key.word not in _STEP.keys and any(below.word == "reasoning" for below in key.below):
            misplaced_step(cx, key, "is indented inside another step")
        elif key.text.upper().startswith("USE BEHAVIOR_PROFILE"):
            cx.report("W498", key.at, "a profile on a step does nothing", "attach it to the agent")
        elif lifted := _LIFTED.get(key.word):
            found += [key, *(below for below in key.below if below.word in lifted)]
            key.below = [below for below in key.below if below.word not in lifted]
        elif key.word in _STEP.keys or not refuse_in_step(cx, key):
            found.append(key)
    return found


def _check_once(cx: Context, keys: list[Line]) -> None:
    """Of repeated keys the last counts, which for these would leave work undone."""
    for word, invalid in (
        ("parallel", parallel.INVALID),
        ("await_attachment", attachments.INVALID),
    ):
        for line in [key for key in keys if key.word == word][1:]:
            message = f"a step has one {word.upper()}"
            cx.report(invalid, line.key_at, message, "move this one to another step")


def misplaced_step(cx: Context, line: Line, where: str) -> None:
    message = f"`{line.key}` looks like a step, but {where}, so it is left out"
    cx.report("W217", line.key_at, message, "put it under FLOW, or at the margin below FLOW")
    line.skip()


def _sets(cx: Context, sets: Sequence[Line], call: Line | None) -> tuple[list[Set], list[Set]]:
    """The assignments written above the step's CALL, and those below it."""
    above: list[Set] = []
    below: list[Set] = []
    for line in sets:
        (below if call and line.at.line > call.at.line else above).extend(
            calls.assignments(cx, line)
        )
    return above, below


def _belongs_to_check(on_fail: Line, check: Line | None, call: Line | None) -> bool:
    if check is None or call is None:
        return check is not None
    return check.at.line < on_fail.at.line and not check.at.line < call.at.line < on_fail.at.line


def _check(cx: Context, entry: Named, found: BlockValues) -> None:
    lines = found.lines
    if "reasoning" not in lines:
        message = f"step `{entry.name}` does not say whether it reasons"
        cx.report("E200", entry.at, message, "add `REASONING: false` or `REASONING: true`")
    for key, warning in (("goal", "W200"), ("available_tools", "W201")):
        if key in lines and found.get("reasoning") is False:
            message = f"`{lines[key].key}` does nothing in a step that does not reason"
            cx.report(warning, lines[key].key_at, message, "remove it, or set `REASONING: true`")
    for key, other in (("max_attempts", "on_exhausted"), ("on_exhausted", "max_attempts")):
        if key in lines and other not in lines:
            message, help = f"{key.upper()} needs {other.upper()}", "write both, or neither"
            cx.report("INVALID_FLOW_STEP_ATTEMPT_CONTRACT", lines[key].key_at, message, help)
    parallel.check_step(cx, found)
    if "on_input" in found:
        _check_on_input(cx, found)


def _check_on_input(cx: Context, found: BlockValues) -> None:
    at = found.lines["on_input"].key_at
    if "gather" in found:
        message = "ON_INPUT here tests the same message that completes GATHER"
        help = "gather in one step, and branch in the next"
        cx.report("FLOW_ON_INPUT_GATHER_ORDER_AMBIGUITY", at, message, help)
    has_else = any(not one.condition or one.condition.always for one in found["on_input"])
    if not has_else and found.keys().isdisjoint({"respond", "prompt", "present", "gather", "then"}):
        message = "a message that matches no branch gets no answer from this step"
        help = "add a RESPOND that asks, or an `- ELSE:` branch"
        cx.report("FLOW_PROMPTLESS_ON_INPUT_UNMATCHED_TRAP", at, message, help)
