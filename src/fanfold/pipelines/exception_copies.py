"""As much of an exception as JSON holds, and an exception that is made of that again."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticCustomError, ValidationError

from fanfold.engine.codec import dumps
from fanfold.engine.redaction import scrub, scrub_json
from fanfold.pipelines.results import plain

_LONGEST_TEXT = 1000


def class_name(error: BaseException) -> str:
    return f"{type(error).__module__}:{type(error).__qualname__}"


def outline(error: BaseException) -> dict[str, Any]:
    """Describe an exception by its class, and its attributes that are numbers or short texts."""
    attributes = vars(error) | ({"errno": error.errno} if isinstance(error, OSError) else {})
    kept = {
        name: scrub(value) if isinstance(value, str) else value
        for name, value in attributes.items()
        if type(value) in (int, float, bool, type(None))
        or (type(value) is str and len(value) <= _LONGEST_TEXT)
    }
    outlined: dict[str, Any] = {"class": class_name(error), "attributes": kept}
    if isinstance(error, ValidationError):
        faults = [each | {"input": plain(each["input"])} for each in error.errors()]
        outlined |= {"title": error.title, "faults": json.loads(scrub_json(dumps(plain(faults))))}
    return outlined


def copy_of(outlined: Mapping[str, Any], text: str) -> Exception | None:
    """Rebuild an exception, or return None unless its class is loaded and can be subclassed.

    Nothing is imported for it.
    """
    if "faults" in outlined:
        return _validation_error(outlined["title"], outlined["faults"])
    kinds: list[type[Exception]] = [Exception]
    for kind in kinds:
        if f"{kind.__module__}:{kind.__qualname__}" == outlined["class"]:
            with suppress(TypeError, AttributeError):
                return _built(kind, text, outlined["attributes"])
            return None
        kinds += type.__subclasses__(kind)
    return None


def _built(kind: type[Exception], text: str, attributes: Mapping[str, Any]) -> Exception:
    """Without its constructor, whose arguments are not known."""
    body = {"__str__": lambda _: text, "__repr__": lambda _: f"{kind.__name__}({text!r})"}
    builtin: Any = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    error: Exception = builtin.__new__(type(kind.__name__, (kind,), body))
    error.args = (text,)
    for name, value in attributes.items():
        setattr(error, name, value)
    return error


def _validation_error(title: str, faults: Sequence[Mapping[str, Any]]) -> ValidationError:
    """Pydantic's class can only be built by Pydantic. A fault that it would word otherwise, or does
    not know, is given as a custom one.
    """

    def rebuilt(fault: Mapping[str, Any]) -> Any:
        place = {"loc": tuple(fault["loc"]), "input": fault["input"]}
        own: Any = place | {key: fault[key] for key in ("type", "ctx") if key in fault}
        with suppress(KeyError, TypeError, ValueError):
            if ValidationError.from_exception_data(title, [own]).errors()[0]["msg"] == fault["msg"]:
                return own
        return place | {"type": PydanticCustomError(fault["type"], fault["msg"])}

    return ValidationError.from_exception_data(title, list(map(rebuilt, faults)))
