"""As much of an exception as JSON holds, and an exception that is made of that again."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fanfold.engine.redaction import scrub

_LONGEST_TEXT = 1000


def class_name(error: BaseException) -> str:
    return f"{type(error).__module__}:{type(error).__qualname__}"


def outline(error: BaseException) -> dict[str, Any]:
    """Its class, and those of its attributes that are numbers or short texts."""
    attributes = vars(error) | ({"errno": error.errno} if isinstance(error, OSError) else {})
    kept = {
        name: scrub(value) if isinstance(value, str) else value
        for name, value in attributes.items()
        if type(value) in (int, float, bool, type(None))
        or (type(value) is str and len(value) <= _LONGEST_TEXT)
    }
    return {"class": class_name(error), "attributes": kept}


def copy_of(outlined: Mapping[str, Any], text: str) -> Exception | None:
    """None unless its class is loaded and can be subclassed. Nothing is imported for it."""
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
