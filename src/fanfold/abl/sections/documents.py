"""A file's outermost lines, sorted into documents and their sections."""

import re
from collections import defaultdict

from fanfold.abl.lines import Line
from fanfold.abl.reading.context import Context
from fanfold.abl.sections import identity, profiles
from fanfold.abl.sections.steps import misplaced_step

HEADERS = ("AGENT", "SUPERVISOR")
UNSUPPORTED = (
    *("CONVERSATION", "ATTACHMENTS", "DESTINATIONS", "TRANSFER_FLOW_POLICIES"),
    *("STATE", "POLICIES", "COMMUNICATION"),
)
RICH = ("RICH_CONTENT", "FORMATS", "ACTIONS")
SECTIONS = (
    *HEADERS,
    *identity.SECTIONS,
    *("TOOLS", "GATHER", "MEMORY", "FLOW", "COMPLETE", "INTENTS", "HANDOFF", "DELEGATE"),
    *("MULTI_INTENT", "EXECUTION", "BEHAVIOR", "ON_START", "ON_ERROR", "CONSTRAINTS"),
    *("GUARDRAILS", "ESCALATE", "MESSAGES", "ENTITIES", "NLU", "AGENTS", "RETURN_HANDLERS"),
    *("HOOKS", "TEMPLATES", "ACTION_HANDLERS", "BEHAVIOR_PROFILE", "USE", "TESTS"),
    "LOOKUP_TABLES",
    *RICH,
    *UNSUPPORTED,
)

_USE = re.compile(r"USE\s++BEHAVIOR_PROFILE:\s*+(.+)")
_UNSPACED = re.compile(r"([A-Z_]++)\s*+:")


def split_file(lines: list[Line]) -> tuple[list[Line], list[list[Line]]]:
    """The file's own profiles, each with its keys below it, and the lines of each agent."""
    own: list[Line] = []
    documents: list[list[Line]] = [[]]
    started = False
    for line in lines:
        if line.key in HEADERS:
            documents += [[]] if started else []
            started = True
            documents[-1].insert(0, line)
        elif not started and line.key == "BEHAVIOR_PROFILE":
            own.append(line)
        elif not started and own:
            own[-1].below.append(line)
        else:
            documents[-1].append(line)
    return own, [document for document in documents if document]


def sort_sections(cx: Context, lines: list[Line]) -> defaultdict[str, list[Line]]:
    """Collect each section's headers, in order.

    Steps and profile keys at the margin go below theirs.
    """
    sections = defaultdict[str, list[Line]](list)
    profile: Line | None = None
    for line in lines:
        if use := _USE.fullmatch(line.text):
            line.key, line.value = "USE", use[1]
        if profile and line.key in profiles.KEYS:
            profile.below.append(line)
            continue
        profile = line if line.key == "BEHAVIOR_PROFILE" else None
        if line.key in SECTIONS:
            sections[line.key].append(line)
        elif sections["FLOW"] and _is_of_flow(line):
            sections["FLOW"][-1].below.append(line)
        else:
            _refuse(cx, line)
    return sections


def _is_of_flow(line: Line) -> bool:
    if line.key:
        return not line.key.isupper() and (not line.value or line.word in ("entry_point", "steps"))
    return "->" in line.text


def _refuse(cx: Context, line: Line) -> None:
    key = line.key or ""
    if key == "MODE":
        help = "remove it: an agent with a FLOW follows it, and any other reasons"
        cx.report("E560", line.key_at, "MODE is not a section", help)
    elif key.isupper() or key.upper() in SECTIONS:
        nearest = "write routes under HANDOFF" if key == "ROUTING" else cx.suggest(key, SECTIONS)
        help = nearest or "indent it under its section, or remove it"
        cx.report("E105", line.key_at, f"unknown section `{key}`", help)
    elif key and not line.value:
        misplaced_step(cx, line, "no FLOW comes before it")
    elif unspaced := _UNSPACED.match(line.text):
        cx.malformed(line, f"`{unspaced[1]}: `, with a blank after the colon and none before it")
    else:
        message = f"`{line.text}` stands outside any section, so it is left out"
        cx.report("FF_UNKNOWN_KEY", line.at, message, "indent it under its section")
    line.skip()
