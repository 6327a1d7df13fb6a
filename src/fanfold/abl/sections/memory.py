"""MEMORY."""

from fanfold.abl.lines import Line
from fanfold.abl.program import Memory, Persistent, Variable
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import SYSTEM_IDENTIFIERS, Context, root
from fanfold.abl.reading.shapes import Named, named
from fanfold.abl.reading.tables import Table, reported, unknown_key

_NOT_A_KEY = "a session variable has no `{key}`"
_VARIABLE = Table(
    "a session variable",
    {
        "TYPE": scalars.name,
        "DESCRIPTION": scalars.text,
        "INITIAL/INITIAL_VALUE": code.assigned,
        "RESET": scalars.choice("per_session per_activation per_step never"),
        "READONLY": scalars.boolean,
        "SENSITIVE": scalars.boolean,
        "SOURCE": reported("E493", _NOT_A_KEY, "give it a value with INITIAL or SET"),
        "FORMAT": reported("E492", _NOT_A_KEY, "format it in the template that shows it"),
        "DERIVED": reported("E498", _NOT_A_KEY, "compute it with SET"),
    },
    idle="model_writers model_visible",
)
_PERSISTENT = Table(
    "a persistent path",
    {
        "SCOPE": scalars.choice("user project execution_tree", "FF_INVALID_VALUE"),
        "ACCESS": scalars.choice("readwrite read write", "FF_INVALID_VALUE"),
        "TYPE": scalars.name,
        "default=DEFAULT_VALUE/DEFAULT": code.assigned,
        "DESCRIPTION": scalars.text,
        "UNIT": scalars.name,
        "SENSITIVE": scalars.boolean,
    },
    idle="sensitive_display mask_config ttl",
)
_MODES = {"reads": "read", "writes": "write"}


def read_memory(cx: Context, lines: list[Line]) -> Memory:
    persistent: dict[str, Persistent] = {}
    for line in lines:
        if line.word == "session":
            for entry in _listed(line, "name"):
                _variable(cx, entry)
        elif line.word == "persistent":
            _persistent(cx, line, persistent)
        elif line.word in _MODES:
            _shorthand(cx, line, persistent)
        elif line.word in ("remember", "recall"):
            cx.unsupported(line, help="read and SET a `persistent` path instead")
        elif line.value and line.key:
            unknown_key(cx, line, "MEMORY", ("session", "persistent"))
        else:
            _loose(cx, line)
    cx.declared.update(map(root, persistent))
    return Memory(session=cx.variables, persistent=persistent)


def _listed(line: Line, label: str) -> list[Named]:
    if line.value:
        return list(named(line.part(item.value) for item in scalars.list_lines(line)))
    return list(named(line.block(), label))


def _loose(cx: Context, line: Line) -> None:
    """Any other block declares a session variable, whose `source` is ignored."""
    for entry in named([line], "name"):
        for key in entry.keys:
            if key.word == "source":
                cx.unsupported(key)
        _variable(cx, entry._replace(keys=[key for key in entry.keys if key.word != "source"]))


def _variable(cx: Context, entry: Named) -> None:
    found = _VARIABLE.read(cx, entry.keys)
    if not scalars.PATH.fullmatch(entry.name):
        cx.malformed(entry.head, "a variable's name, with its keys on the lines below")
        return
    if entry.value:
        found.setdefault("type", entry.value)
    if "initial" in found or entry.name not in SYSTEM_IDENTIFIERS:
        cx.declared.add(root(entry.name))
    if "initial" in found:
        cx.write(entry.name, entry.at)
    cx.variables[entry.name] = Variable(name=entry.name, at=entry.at, **found)


def _persistent(cx: Context, line: Line, found: dict[str, Persistent]) -> None:
    for child in line.block():
        if child.word in _MODES:
            _shorthand(cx, child, found)
    line.below = [child for child in line.below if child.word not in _MODES]
    for entry in _listed(line, "path"):
        keys = _PERSISTENT.read(cx, entry.keys)
        if scalars.PATH.fullmatch(entry.name):
            found[entry.name] = Persistent(path=entry.name, **keys)
        else:
            cx.malformed(entry.head, "a dotted path, such as `user.language`")


def _shorthand(cx: Context, line: Line, found: dict[str, Persistent]) -> None:
    for entry in _listed(line, "path"):
        keys, mode = _PERSISTENT.read(cx, entry.keys), _MODES[line.word]
        both = entry.name in found and found[entry.name].access != mode
        keys.setdefault("access", "readwrite" if both else mode)
        found[entry.name] = Persistent(path=entry.name, **keys)
