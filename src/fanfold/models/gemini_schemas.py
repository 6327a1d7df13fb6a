"""JSON Schemas in the part of OpenAPI that Gemini takes. What that cannot say is described."""

import json
from collections.abc import Mapping
from typing import Any

from fanfold.models.schemas import TYPES

_KEPT = ("type", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern")
_DESCRIBED = ("format", "default", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_SCALARS = ("string", "number", "boolean")
_MOST_REFERENCES = 200


def for_gemini(schema: Mapping[str, Any]) -> dict[str, Any]:
    return _Rewriter(schema).rewrite(schema, ())


class _Rewriter:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self._named = {**root.get("definitions", {}), **root.get("$defs", {})}
        self._references = 0

    def rewrite(self, schema: Any, within: tuple[str, ...]) -> dict[str, Any]:
        """Rewrite a schema for Gemini.

        `within` names the definitions that are being written out.
        """
        own = dict(schema) if isinstance(schema, Mapping) else {}
        if "$ref" in own:
            name = str(own.pop("$ref")).rpartition("/")[2]
            self._references += 1
            endless = name in within or self._references > _MOST_REFERENCES
            named = {"type": "object"} if endless else self._named.get(name, {})
            return self.rewrite({**named, **own}, (*within, name))
        if parts := own.pop("allOf", None):
            return self.rewrite({k: v for part in (*parts, own) for k, v in part.items()}, within)
        notes = [own.get("description") or own.get("title")]
        if variants := own.get("anyOf") or own.get("oneOf") or _by_type(own):
            result = _either([self.rewrite(each, within) for each in variants])
            notes.append(result.get("description"))
        else:
            result = self._single(own, within, notes)
        about = " ".join(dict.fromkeys(filter(None, notes)))
        return result | ({"description": about} if about else {})

    def _single(
        self, own: dict[str, Any], within: tuple[str, ...], notes: list[str | None]
    ) -> dict[str, Any]:
        result = {key: own[key] for key in _KEPT if key in own}
        notes += [f"({key}: {_shown(own[key])})" for key in _DESCRIBED if own.get(key) is not None]
        if options := [own["const"]] if "const" in own else own.get("enum"):
            result.setdefault("type", TYPES.get(type(options[0]), "string"))
            if all(each and isinstance(each, str) for each in options):
                result["enum"] = list(options)
            else:
                notes.append(f"One of: {_shown(options)}.")
        if properties := own.get("properties"):
            fields = {name: self.rewrite(each, within) for name, each in properties.items()}
            required = [name for name in own.get("required", ()) if name in fields]
            result |= {"type": "object", "properties": fields, "required": required}
        elif own.get("type") == "array" or "items" in own:
            items = {"anyOf": own["prefixItems"]} if "prefixItems" in own else own.get("items")
            result |= {"type": "array", "items": self.rewrite(items, within)}
        return result if "type" in result else {"anyOf": [{"type": each} for each in _SCALARS]}


def _by_type(schema: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return one schema for each of several types."""
    if not isinstance(kinds := schema.get("type"), list):
        return []
    return [{"type": kind} if kind == "null" else {**schema, "type": kind} for kind in kinds]


def _either(variants: list[dict[str, Any]]) -> dict[str, Any]:
    values = [each for each in variants if each.get("type") != "null"] or [{"type": "string"}]
    result = values[0] if len(values) == 1 else {"anyOf": values}
    return result | ({"nullable": True} if values != variants else {})


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
