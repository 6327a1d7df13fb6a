"""What a field's declaration says about its values."""

import re
from typing import Literal, TypeAlias

from fanfold.abl.program import Field

Kind: TypeAlias = Literal["text", "number", "boolean", "date", "email", "phone", "unchecked"]

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("string", "text", "free_text", "pattern", "enum"), "text"),
    **dict.fromkeys(("number", "float", "currency", "integer"), "number"),
    **dict.fromkeys(("date", "datetime"), "date"),
    "boolean": "boolean",
    "email": "email",
    "phone": "phone",
}
_WORD_BREAK = re.compile(r"[_.\-]+|(?<=[a-z])(?=[A-Z])")


def kind_of(field: Field) -> Kind:
    return _KINDS.get(field.type, "unchecked")


def options_of(field: Field) -> tuple[str, ...]:
    return field.options or (field.validation.options if field.validation else ())


def is_judged(field: Field) -> bool:
    return field.validation is not None and field.validation.judged


def is_free(field: Field) -> bool:
    """Whether any words could be its value, so that none can be picked out without a model."""
    return kind_of(field) in ("text", "unchecked") and not options_of(field)


def is_plain(field: Field) -> bool:
    """Whether it is a string with nothing to recognise it by."""
    return kind_of(field) == "text" and not (options_of(field) or field.hints or field.pattern)


def label(field: Field) -> str:
    """Its name as words: `order_id` is "order id"."""
    return _WORD_BREAK.sub(" ", field.name).strip().lower()
