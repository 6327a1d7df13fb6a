"""AWAIT_ATTACHMENT: a step's wait for a file."""

from fanfold.abl.lines import Line
from fanfold.abl.program import AwaitAttachment
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.tables import Table
from fanfold.abl.sections import targets

INVALID = "INVALID_AWAIT_ATTACHMENT"

_KEYS = Table(
    "AWAIT_ATTACHMENT",
    {
        "NAME": scalars.variable,
        "PROMPT": code.template,
        "CATEGORY": scalars.choice("image document audio video", INVALID),
        "REQUIRED": lambda cx, line: scalars.choice("true false", INVALID)(cx, line) != "false",
        "TIMEOUT": lambda cx, line: scalars.duration(cx, line, bare="s"),
        "ON_TIMEOUT": targets.target,
    },
    case="camel",
    unknown=INVALID,  # it may be a limit on the file that nothing would enforce
)


def await_attachment(cx: Context, line: Line) -> AwaitAttachment | None:
    found = _KEYS(cx, line)
    lines = found.lines
    if found.get("timeout") == 0:
        help = "give the seconds to wait, or remove it"
        cx.report(INVALID, lines["timeout"].value_at, "the timeout cannot be 0", help)
    if "on_timeout" in lines and "timeout" not in lines:
        message = "with no `timeout`, this is never followed"
        cx.report("FF_IGNORED_VALUE", lines["on_timeout"].key_at, message, "add `timeout: 300`")
    if "name" not in lines:
        message = "AWAIT_ATTACHMENT has no variable for the file's id"
        cx.report(INVALID, line.key_at, message, "add `name:` below it")
    return AwaitAttachment(**found) if "name" in found else None
