"""Behavior profiles, inline or in a file of their own."""

from fanfold.abl.lines import Line
from fanfold.abl.program import Profile
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import Context
from fanfold.abl.reading.tables import Table

KEYS = ("PRIORITY", "WHEN", "INSTRUCTIONS", "CONVERSATION")

_TOOLS = Table("a profile's TOOLS", {"HIDE+": scalars.texts}, idle="add")
_PROFILE = Table(
    "a behavior profile",
    {
        "PRIORITY": scalars.number(code="E131"),
        "WHEN": code.condition,
        "INSTRUCTIONS": code.template,
        "CONSTRAINTS+": code.templates,
        "TOOLS": _TOOLS,
    },
    idle="conversation response* voice gather* flow* description version",
)


def read_profile(cx: Context, header: Line) -> Profile | None:
    """The profile's keys are the lines below `header`."""
    name = scalars.unquote(header.value)
    found = _PROFILE.read(cx, header.block())
    found["hidden_tools"] = found.pop("tools", {}).get("hide", ())
    for key, error in (("priority", "E131"), ("when", "E132")):
        if key not in found.lines:
            message = f"profile `{name}` has no {key.upper()}"
            cx.report(error, header.value_at, message, f"add `{key.upper()}:` below this line")
    return Profile(name=name, **found) if {"priority", "when"} <= found.keys() else None
