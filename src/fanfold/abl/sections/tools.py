"""TOOLS: each tool's contract and properties."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from fanfold.abl.expressions.tokens import ParseError
from fanfold.abl.lines import Line
from fanfold.abl.program import Action, Parameter, Tool, Type
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import block, open_brackets, pairs
from fanfold.abl.reading.tables import Table, keep_all, unbuilt_protection
from fanfold.abl.sections import bindings, bodies
from fanfold.abl.sections.parameters import read_parameters, read_type
from fanfold.abl.sections.signatures import SignatureParser

_NAME = re.compile(r"([^\W\d][\w.-]*+)\s*+(\(.*|:?)", re.DOTALL)


def _confirm(cx: Context, line: Line) -> str | None:
    read = scalars.choice("always never when_side_effects", "FF_INVALID_VALUE")
    return {"true": "always", "false": "never"}.get(line.value) or read(cx, line)


def _afterwards(cx: Context, line: Line) -> list[Action]:
    return bodies.actions(cx, bodies.statements(block(cx, line)))


_CONFIRMATION = Table(
    "confirmation", {"confirm=require": _confirm, "immutable=immutable_params": scalars.texts}
)
_HINTS = Table(
    "hints",
    {"side_effects": scalars.boolean, "timeout": scalars.duration},
    idle="cacheable latency parallelizable requires_auth",
)
_TOOL = Table(
    "a tool",
    {
        "description": scalars.text,
        "parameters/params+": keep_all,
        "returns": read_type,
        "confirm": _confirm,
        "confirmation": lambda cx, line: (
            {"confirm": _confirm(cx, line) or "always"}
            if line.value.isidentifier()
            else _CONFIRMATION(cx, line)
        ),
        "immutable": scalars.texts,
        "effect": scalars.choice("read_only state_write side_effect", "FF_INVALID_VALUE"),
        "side_effects": scalars.boolean,
        "hints": _HINTS,
        "timeout": scalars.duration,
        "on_result+": keep_all,
        "on_error+": keep_all,
        "store_result": scalars.boolean,
        "process": unbuilt_protection("write a constraint `BEFORE calling` it, or use `on_result`"),
        "pii_access": unbuilt_protection("give the tool only the arguments that it may see"),
        "identity_tier_required": unbuilt_protection("write a constraint `BEFORE calling` it"),
        **bindings.KEYS,
    },
    idle="provides cacheable latency context_access compaction* auth_profile* auth_jit secret* "
    "consent* connection* soap* protocol on_soap_fault request_variants "
    "workflow* trigger* index* function* mode",
)


def read_tools(
    cx: Context, lines: list[Line], load: Callable[[Line], None], defaults: BlockValues
) -> None:
    """`load` imports a `file:` line."""
    pending = []
    for head, text, keys in _declarations(lines):
        if head.word == "file" and head.value:
            load(head)
        elif declared := _declared(cx, head, text, keys, defaults):
            tool, afterwards = declared
            if tool.name in cx.tools:
                message = f"tool `{tool.name}` is declared again; the last one counts"
                cx.report("FF_REPEATED_KEY", tool.at, message, "keep one of them")
            cx.tools[tool.name] = tool
            pending.append((tool, afterwards))
    # A tool's own actions may call a tool that is declared below it.
    for tool, afterwards in pending:
        read = {
            key: tuple(action for line in lines for action in _afterwards(cx, line))
            for key, lines in afterwards.items()
        }
        cx.tools[tool.name] = replace(tool, **read) if read else tool  # type: ignore[arg-type]


def _declarations(lines: list[Line]) -> Iterator[tuple[Line, str, list[Line]]]:
    """Each tool's first line, its signature joined into one text, and its properties."""
    pending = deque(lines)
    while pending:
        line = pending.popleft()
        head, *others = (line.block() or [line]) if line.dash else [line]
        rest = deque([*head.block(), *others])
        parts, depth = [head.text], open_brackets(head.text)
        while depth > 0 or parts[-1].endswith("->") or (rest and rest[0].text.startswith("->")):
            if not rest and pending and pending[0].text.startswith((")", "}", "]")):
                rest.append(pending.popleft())
            if not rest:
                break
            more = rest.popleft()
            rest.extendleft(reversed(more.block()))
            parts.append(more.text)
            depth += open_brackets(more.text)
        yield head, " ".join(parts), list(rest)


def _declared(
    cx: Context, head: Line, text: str, keys: list[Line], defaults: BlockValues
) -> tuple[Tool, dict[str, tuple[Line, ...]]] | None:
    match = _NAME.fullmatch(head.value if head.word == "name" and head.value else text)
    found = _TOOL.read(cx, keys)
    afterwards = {key: found.pop(key) for key in ("on_result", "on_error") if key in found}
    if not match:
        cx.malformed(head, "a signature such as `find_order(id: string) -> object`")
        return None
    name = match[1]
    parameters, returns = _signature(cx, head, match[2]) if "(" in match[2] else ((), None)
    described = [entry for line in found.pop("parameters", ()) for entry in pairs(cx, line)]
    binding = bindings.binding(cx, name, head, found, defaults)
    hints = found.pop("hints", {})
    marked_read_only = found.get("effect") == "read_only"
    effects = [found.pop("effect", "read_only") != "read_only", found.pop("side_effects", False)]
    values = {"returns": returns, "timeout": hints.get("timeout", defaults.get("timeout"))}
    values |= found.pop("confirmation", {})
    for keys_given in (values, found):
        keys_given.pop("immutable", None)  # an approval freezes every argument
    tool = Tool(
        name=name,
        at=head.at._replace(length=len(name)),
        parameters=read_parameters(cx, described, parameters),
        side_effects=any(effects) or hints.get("side_effects", False),
        marked_read_only=marked_read_only,
        binding=binding,
        **(values | found),
    )
    if tool.side_effects and "confirm" not in values | found:
        message = f"`{name}` has side effects, and runs without asking the customer"
        help = "add `confirm: always`, or `confirm: never` if that is meant"
        cx.report("SIDE_EFFECT_TOOL_WITHOUT_CONFIRMATION", tool.at, message, help)
    return tool, afterwards


def _signature(cx: Context, head: Line, text: str) -> tuple[tuple[Parameter, ...], Type | None]:
    with code.within_limit(cx, head):
        try:
            return SignatureParser(text, cx.options.max_depth).signature()
        except ParseError as error:
            message = f"in this signature, {error}".replace("the expression ends", "it ends")
            help = error.help or "write `name(parameter: type) -> type`"
            cx.report("FF_SYNTAX", head.at, message, help)
    return (), None
