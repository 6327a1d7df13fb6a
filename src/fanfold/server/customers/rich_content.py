"""Rich content as a customer may read it.

A format may be filled with a tool's whole result, so only the keys that are there to be shown get
through. Variants for other channels do not.
"""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from fanfold.abl.expressions.values import to_text

_Shape: TypeAlias = Mapping[str, "_Shape | None"]
"""The keys of an object. Each holds a plain value, or a list of objects of another shape."""


def _keys(names: str, **lists: _Shape) -> _Shape:
    return {**dict.fromkeys(names.split()), **lists}


_ITEM = "title subtitle imageUrl defaultActionUrl"
_MEDIA = _keys("url alt thumbnailUrl caption")
_FIELD = _keys("label id type inputType placeholder required", options=_keys("label id"))
_FORMATS: Mapping[str, _Shape] = {
    "carousel": _keys("", cards=_keys(_ITEM, buttons=_keys("label id url"))),
    "list": _keys("title", items=_keys(_ITEM)),
    "table": _keys("title maxVisibleRows", columns=_keys("key header align")),
    "chart": _keys("type title", data=_keys("label value color")),
    "kpi": _keys("label value unit trend iconUrl"),
    "progress": _keys("label value max variant"),
    "form": _keys("title submitLabel", fields=_FIELD),
    "feedback": _keys("prompt type max"),
    "file": _keys("url filename sizeBytes mimeType"),
    **dict.fromkeys(["image", "video", "audio"], _MEDIA),
}


def for_customer(blocks: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The key `rich_content`, unless there is none. Quick replies are among the `actions`."""
    shown = [
        {"text": each.get("text", ""), "after": each.get("after", ""), "formats": formats}
        for each in blocks
        if (formats := _formats(each.get("formats", {})))
    ]
    return {"rich_content": shown} if shown else {}


def _formats(given: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: data if name == "markdown" else _format(name, data)
        for name, data in given.items()
        if name == "markdown" or (name in _FORMATS and isinstance(data, dict))
    }


def _format(name: str, data: dict[str, Any]) -> dict[str, Any]:
    shown = _object(data, _FORMATS[name])
    if name == "table":
        keys = [to_text(each.get("key")) for each in shown.get("columns", ())]
        rows = (row for row in _listed(data.get("rows")) if isinstance(row, dict))
        shown["rows"] = [{key: _plain(row.get(key)) for key in keys} for row in rows]
    return shown


def _object(data: Any, shape: _Shape) -> dict[str, Any]:
    """Keys are read in any case. A plain value stands for the first."""
    if not isinstance(data, dict):
        return {next(iter(shape)): _plain(data)}
    given = {_folded(key): value for key, value in data.items()}
    return {
        key: _plain(value) if inner is None else [_object(each, inner) for each in _listed(value)]
        for key, inner in shape.items()
        if (value := given.get(_folded(key))) is not None
    }


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _plain(value: Any) -> Any:
    return to_text(value) if isinstance(value, dict | list) else value


def _folded(key: str) -> str:
    return key.lower().replace("_", "")
