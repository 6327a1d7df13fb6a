"""The keys that HANDOFF and DELEGATE entries have in common."""

from fanfold.abl.lines import Line
from fanfold.abl.program import Condition, Grant, OnFailure, Remote
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import named
from fanfold.abl.reading.tables import Reader, Table
from fanfold.abl.sections import targets

_GRANT = Table("a memory grant", {"access": scalars.choice("read readwrite", "FF_INVALID_VALUE")})


def grants(cx: Context, line: Line) -> list[Grant]:
    if line.value:
        return [Grant(path=path) for path in scalars.texts(cx, line)]
    return [
        Grant(path=one.name, **_GRANT.read(cx, one.keys)) for one in named(line.block(), "path")
    ]


def _enabled_when(cx: Context, line: Line) -> Condition | None:
    if not scalars.unquote(line.value).strip() and not line.below:
        help = "write a condition, or remove the key"
        cx.report("ENABLED_WHEN_EMPTY", line.key_at, "ENABLED_WHEN has no condition", help)
        return None
    found = code.condition(cx, line, "enabled")
    if found.reads_intent or found.reads_input:
        message = "ENABLED_WHEN is decided before the turn, so it cannot read `intent` or `input`"
        cx.report("ENABLED_WHEN_SEMANTIC_REFERENCE", line.value_at, message, "test that in WHEN")
    return found


def on_failure(error: str) -> Reader:
    def read(cx: Context, line: Line) -> OnFailure | None:
        word, rest = targets.keyword(line)
        if scalars.is_quoted(line.value) and line.value[1:-1].lower() in ("continue", "escalate"):
            word, rest = line.value[1:-1].lower(), ""
        if word == "continue" and not rest:
            return OnFailure()
        if word == "escalate":
            targets.reaches_nobody(cx, line)
            return OnFailure(action="escalate")
        if word == "respond" or scalars.is_quoted(line.value):
            message = code.template(cx, line.scalar(rest)) if rest else None
            return OnFailure(action="respond", message=message)
        help = 'write CONTINUE, ESCALATE or `RESPOND "text"`'
        cx.report(error, line.value_at, f"ON_FAILURE cannot be `{line.value}`", help)
        line.skip()
        return None

    return read


def seconds(cx: Context, line: Line) -> float | None:
    return scalars.duration(cx, line, bare="s")


_PLACE: dict[str, Reader] = {
    "LOCATION": scalars.choice("local remote"),
    "ENDPOINT": scalars.name,
    "PROTOCOL": scalars.choice("a2a"),
}
_REMOTE = Table(
    "REMOTE", {**_PLACE, "asynchronous=ASYNC": scalars.boolean, "TIMEOUT": seconds}, idle="auth*"
)

COMMON: dict[str, Reader] = {
    "target=TO/AGENT": scalars.name,
    "WHEN": code.judged,
    "ENABLED_WHEN": _enabled_when,
    "PRIORITY": scalars.number(),
    "REMOTE": lambda cx, line: (
        {"location": "remote" if scalars.boolean(cx, line) else "local"}
        if line.value.isidentifier()
        else {"location": "remote", **_REMOTE(cx, line)}
    ),
    **_PLACE,
}


def take_remote(found: BlockValues, *also: str) -> Remote | None:
    """Take the keys that say where the target is out of `found`."""
    keys = found.pop("remote", {})
    keys |= {
        key: found.pop(key) for key in ("location", "endpoint", "protocol", *also) if key in found
    }
    location = keys.pop("location", "remote" if "endpoint" in keys else "local")
    return Remote(**keys) if location == "remote" else None


def attributes(found: BlockValues) -> BlockValues:
    """`found` as a route's attributes: with its position, and without PRIORITY."""
    taken = BlockValues()
    taken.update(found, at=found.lines["target"].value_at)
    taken.pop("priority", None)
    return taken
