"""DELEGATE."""

import re

from fanfold.abl.lines import Line
from fanfold.abl.program import DelegateRoute
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.shapes import items
from fanfold.abl.reading.tables import Table, reported
from fanfold.abl.sections import routes

_TYPE = re.compile(
    r"(?:string|number|integer|boolean|object|array|json|unknown|[A-Z]\w*+)(?:\[\])*+"
)


def _mapping(cx: Context, line: Line) -> dict[str, Line]:
    """A map, or a list of names that each stand for themselves."""
    below = line.below[0].below if line.below and line.below[0].dash else line.below
    if line.value.startswith("{"):
        return scalars.entries(cx, line.scalar(_with_shorthand(line.value)))
    if not line.value and any(key.key for key in below):
        return scalars.entries(cx, line)
    return {scalars.unquote(item.value): item for item in scalars.list_lines(line)}


def _with_shorthand(text: str) -> str:
    """`{a, b: c}` as `{a: a, b: c}`."""
    return re.sub(r"(?<=[{,])\s*+(\w++)\s*+(?=[,}])", r"\1: \1", text)


def _input(cx: Context, line: Line) -> dict[str, str]:
    found = {}
    for key, entry in _mapping(cx, line).items():
        found[key] = path = scalars.unquote(entry.value)
        cx.read(path)
        if not scalars.PATH.fullmatch(path):
            message = f"`{entry.value}` is not a path, and INPUT evaluates nothing"
            help = "SET a variable first, and name it here"
            cx.report("CEL_IN_INPUT_MAPPING", entry.value_at, message, help)
    return found


def _use_result(cx: Context, line: Line) -> str | None:
    if scalars.PATH.fullmatch(scalars.unquote(line.value)):
        return scalars.variable(cx, line)
    message = "USE_RESULT names a variable; prose is ignored"
    cx.report("FF_IGNORED_ON_DELEGATE", line.value_at, message, "write a name, or use PURPOSE")
    return None


_DELEGATE = Table(
    "a delegate",
    {
        **routes.COMMON,
        "PURPOSE/SUMMARY": code.template,
        "INPUT/PASS": _input,
        "RETURNS": _mapping,
        "USE_RESULT": _use_result,
        "TIMEOUT": scalars.duration,
        "ON_FAILURE": routes.on_failure("INVALID_DELEGATE_FAILURE_ACTION"),
        "grants=MEMORY_GRANTS+": routes.grants,
        **{
            key: reported("FF_IGNORED_ON_DELEGATE", "a delegate ignores `{key}`", help)
            for key, help in {
                "ON_FAIL": "write `ON_FAILURE`",
                "FAILURE_MESSAGE": 'write `ON_FAILURE: RESPOND "text"`',
                "HISTORY": "a delegate gets no history; give it what it needs in INPUT",
                "MAP/ON_RETURN": "write `RETURNS`",
            }.items()
        },
    },
    idle="experience_mode",
)


def delegates(cx: Context, line: Line) -> list[DelegateRoute]:
    found = []
    for keys in items(cx, line):
        read = _DELEGATE.read(cx, keys)
        if "target" not in read:
            cx.missing(keys[0], "this delegate", "TO")
            continue
        returns = read.get("returns", {})
        schema = bool(returns) and all(_is_type(entry.value) for entry in returns.values())
        read["returns"] = {
            key: path
            for key, entry in returns.items()
            if (path := entry.value if schema else scalars.variable(cx, entry))
        }
        read.update(returns_schema=schema, remote=routes.take_remote(read))
        found.append(route := DelegateRoute(**routes.attributes(read)))
        cx.write(route.use_result, route.at)
        cx.routes[route] = read
        if route.remote:
            message = "a delegate cannot be remote: calling it fails"
            cx.report("FF_REMOTE_DELEGATE", route.at, message, "use a HANDOFF with `RETURN: true`")
    return found


def _is_type(text: str) -> bool:
    return _TYPE.fullmatch(scalars.unquote(text)) is not None
