"""A field's `semantics`: its direction in time, its lookup table, its unit and its form."""

from typing import Any

from fanfold.abl.lines import Line
from fanfold.abl.program import Conversion
from fanfold.abl.reading import scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.tables import Table
from fanfold.abl.units import UNITS

_NUMBERS = ("number", "float", "integer", "currency")

SEMANTICS = Table(
    "semantics",
    {
        "temporal": scalars.choice("any past future"),
        "lookup": scalars.name,
        "unit": scalars.name,
        "convert_to": scalars.name,
        "format": scalars.text,
        "components": scalars.texts,
        "enum_set": scalars.texts,
    },
    idle="locale kore_entity_type",
    case="camel",
)


def apply_semantics(cx: Context, keys: dict[str, Any], *, in_step: bool) -> None:
    """Replace `semantics` among a field's keys with what it sets."""
    found: BlockValues = keys.pop("semantics", BlockValues())
    keys |= {key: found[key] for key in ("temporal", "lookup") if key in found}
    if "enum_set" in found and "options" in keys:
        cx.unsupported(found.lines["enum_set"], "`enum_set` beside `options`", "keep one of them")
    elif "enum_set" in found:
        keys["options"] = found["enum_set"]
    if "convert_to" in found and in_step:
        keys["conversion"] = _conversion(cx, found.lines["convert_to"], found, keys)
    unit = UNITS.get(found.get("unit", "").lower())
    if unit and not keys.get("conversion") and keys.get("type") in _NUMBERS and _is_single(keys):
        keys["conversion"] = Conversion(unit=unit, target=unit)
    # A model that is told of years or months can work out an age or a term in them.
    conversion = keys.get("conversion")
    if not conversion or (conversion.unit.kind == "calendar" and not conversion.changes_unit):
        keys["unit"] = found.get("unit", "")
    parts = {
        "Format": found.get("format"),
        "Parts": ", ".join(found.get("components", ())),
        "Unit": keys.get("unit"),
    }
    keys["form"] = " ".join(f"{title}: {text}." for title, text in parts.items() if text)


def _is_single(keys: dict[str, Any]) -> bool:
    return not any(keys.get(shape) for shape in ("list", "range", "preferences"))


def _conversion(
    cx: Context, line: Line, found: BlockValues, keys: dict[str, Any]
) -> Conversion | None:
    unit, target = (UNITS.get(found.get(key, "").lower()) for key in ("unit", "convert_to"))
    help = "convert it with SET or in a tool"
    if "unit" not in found:
        what, help = "with no `unit`", "add the `unit` that the customer answers in"
    elif not _is_single(keys):
        what = "on a list or a range"
    elif keys.get("type") not in _NUMBERS:
        what, help = "on a field that is no number", "add `type: number`"
    elif unit is None or target is None or unit.kind != target.kind:
        what = f"from `{found['unit']}` to `{found['convert_to']}`"
        help = f"name two units of temperature, distance, weight, time or volume, or {help}"
    else:
        cx.writes.add("_original")
        return Conversion(unit=unit, target=target)
    cx.unsupported(line, f"`convert_to` {what}", help)
    return None
