"""MEMORY."""

import re

from fanfold.abl.lines import Line
from fanfold.abl.program import Memory, Persistent, Recall, Remember, Variable
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import SYSTEM_IDENTIFIERS, BlockValues, Context, root
from fanfold.abl.reading.shapes import Named, named
from fanfold.abl.reading.tables import Table, reported, unknown_key
from fanfold.abl.record import Position
from fanfold.abl.sections.memory_rules import recall_rules, remember_rules, ttl

_AGENT = re.compile(r"[^\W\d][\w-]*")
_PROTECTION = re.compile(r"model|.*(?:visible|writers)", re.IGNORECASE)


def _writers(cx: Context, line: Line) -> dict[str, Position]:
    """A list that cannot be read lets nobody write."""
    is_list = line.value.startswith("[") or (line.below and not line.value)
    names = {scalars.unquote(item.value): item.at for item in scalars.list_lines(line)}
    if is_list and all(map(_AGENT.fullmatch, names)):
        return names
    message = f"`{line.key}` is not a list of agents' names"
    help = "write them in brackets, as `[Desk, Workshop]`, or `[]` for none"
    cx.report("MEMORY_MODEL_WRITERS_INVALID", line.value_at, message, help)
    return {}


_FOR_MODELS = {"MODEL_VISIBLE": scalars.boolean, "MODEL_WRITERS": _writers}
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
        **_FOR_MODELS,
    },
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
        "TTL": ttl,
        **_FOR_MODELS,
    },
    idle="sensitive_display mask_config",
)
_MODES = {"reads": "read", "writes": "write"}


def read_memory(cx: Context, lines: list[Line]) -> Memory:
    persistent: dict[str, Persistent] = {}
    remember: list[Remember] = []
    recall: list[Recall] = []
    for line in lines:
        if line.word == "session":
            for entry in _listed(cx, line, "name"):
                _variable(cx, entry)
        elif line.word == "persistent":
            _persistent(cx, line, persistent)
        elif line.word in _MODES:
            _shorthand(cx, line, persistent)
        elif line.word == "remember":
            remember += remember_rules(cx, line)
        elif line.word == "recall":
            recall += recall_rules(cx, line)
        elif line.value and _PROTECTION.match(line.word):
            _misplaced(cx, line)
        elif line.value and line.key:
            unknown_key(cx, line, "MEMORY", ("session", "persistent", "remember", "recall"))
        else:
            _loose(cx, line)
    cx.declared.update(map(root, persistent))
    return Memory(
        session=cx.variables, persistent=persistent, remember=tuple(remember), recall=tuple(recall)
    )


def _keys(cx: Context, table: Table, entry: Named) -> BlockValues:
    """A protection that is misspelt is an error."""
    unknown = (key for key in entry.keys if key.word not in table.keys)
    unread = [key for key in unknown if _PROTECTION.match(key.word or key.text)]
    for key in unread:
        _misplaced(cx, key)
    return table.read(cx, [key for key in entry.keys if key not in unread])


def _misplaced(cx: Context, line: Line) -> None:
    message = f"`{line.text}` is not read, so it protects nothing"
    help = "write `MODEL_VISIBLE: false` or `MODEL_WRITERS: []`, indented under its variable"
    cx.report("FF_INEFFECTIVE_GUARD", line.key_at, message, help)
    line.skip()


def _listed(cx: Context, line: Line, label: str) -> list[Named]:
    if line.value:
        return list(named(line.part(item.value) for item in scalars.list_lines(line)))
    entries = list(named(line.block(), label))
    for entry in entries:
        if entry.name.upper() in _FOR_MODELS:
            _misplaced(cx, entry.head)
    return [entry for entry in entries if entry.name.upper() not in _FOR_MODELS]


def _loose(cx: Context, line: Line) -> None:
    """Any other block declares a session variable, whose `source` is ignored."""
    for entry in named([line], "name"):
        for key in entry.keys:
            if key.word == "source":
                cx.unsupported(key)
        _variable(cx, entry._replace(keys=[key for key in entry.keys if key.word != "source"]))


def _variable(cx: Context, entry: Named) -> None:
    found = _keys(cx, _VARIABLE, entry)
    if not scalars.PATH.fullmatch(entry.name):
        cx.malformed(entry.head, "a variable's name, with its keys on the lines below")
        return
    if entry.value:
        found.setdefault("type", entry.value)
    if "initial" in found or entry.name not in SYSTEM_IDENTIFIERS:
        cx.declared.add(root(entry.name))
    if "initial" in found:
        cx.write(entry.name, entry.at)
    found = _protected(cx.variables.get(entry.name), found)
    cx.variables[entry.name] = Variable(name=entry.name, at=entry.at, **found)


def _persistent(cx: Context, line: Line, found: dict[str, Persistent]) -> None:
    for child in line.block():
        if child.word in _MODES:
            _shorthand(cx, child, found)
    line.below = [child for child in line.below if child.word not in _MODES]
    for entry in _listed(cx, line, "path"):
        _declare(cx, found, entry, _keys(cx, _PERSISTENT, entry))


def _shorthand(cx: Context, line: Line, found: dict[str, Persistent]) -> None:
    for entry in _listed(cx, line, "path"):
        keys, mode = _keys(cx, _PERSISTENT, entry), _MODES[line.word]
        both = entry.name in found and found[entry.name].access != mode
        keys.setdefault("access", "readwrite" if both else mode)
        _declare(cx, found, entry, keys)


def _declare(cx: Context, found: dict[str, Persistent], entry: Named, keys: BlockValues) -> None:
    if scalars.PATH.fullmatch(path := entry.name):
        found[path] = Persistent(path=path, **_protected(found.get(path), keys))
    else:
        cx.malformed(entry.head, "a dotted path, such as `user.language`")


def _protected(earlier: Variable | Persistent | None, keys: BlockValues) -> BlockValues:
    """The keys of a name that is declared again, with the protections that it had."""
    if earlier is not None:
        if earlier.model_visible is False or "model_visible" not in keys:
            keys["model_visible"] = earlier.model_visible
        if (before := earlier.model_writers) is not None:
            same = keys.get("model_writers", before).keys() == before.keys()
            keys["model_writers"] = before if same else {}
    return keys
