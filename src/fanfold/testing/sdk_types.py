"""Holds a request against an SDK's TypedDicts. Pydantic would pass over unknown keys."""

from collections.abc import Callable, Mapping
from functools import cache
from types import UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    TypeAlias,
    Union,
    get_args,
    get_origin,
)

from typing_extensions import get_type_hints, is_typeddict


class _Fault(NamedTuple):
    """Of the faults that the members of a union find, the one that got furthest is told."""

    depth: float
    path: str
    why: str


_Check: TypeAlias = Callable[[Any], _Fault | None]


def require(body: Mapping[str, Any], params: Any) -> None:
    """Raises `ValueError`, naming the field, if the body is not of the type `params`."""
    if fault := _check_of(params)(body):
        raise ValueError(f"{fault.path.lstrip('.') or 'the request'} {fault.why}")


def _check_of(hint: Any) -> _Check:
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired, Annotated):
        return _check_of(parts[0])
    if origin in (Union, UnionType):
        return _any_of([_check_of(part) for part in parts])
    if origin is Literal:
        wrong = _Fault(-0.5, "", f"must be one of {list(parts)}")
        return lambda value: None if value in parts else wrong
    if is_typeddict(hint):
        return lambda value: _record(value, hint)
    if hint in (Any, object):
        return lambda value: None
    if origin is not None and origin not in (dict, Mapping):
        return _list_of(_check_of(parts[0]))
    kind = dict if origin else hint
    kinds = (int, float) if kind is float else (kind,)
    wrong = _Fault(0, "", f"must be of type {kind.__name__}")
    return lambda value: None if type(value) in kinds else wrong


def _any_of(checks: list[_Check]) -> _Check:
    def check(value: Any) -> _Fault | None:
        faults = []
        for each in checks:
            if (fault := each(value)) is None:
                return None
            faults.append(fault)
        return max(faults, key=lambda fault: fault.depth)

    return check


def _list_of(item: _Check) -> _Check:
    def check(value: Any) -> _Fault | None:
        if not isinstance(value, list):
            return _Fault(0, "", "must be a list")
        faults = (_inside(f"[{at}]", item(each)) for at, each in enumerate(value))
        return next(filter(None, faults), None)

    return check


def _record(value: Any, params: Any) -> _Fault | None:
    if not isinstance(value, dict):
        return _Fault(0, "", "must be an object")
    checks, required = _fields(params)
    tags = [name for name in ("type", "role") if name in value and name in checks]
    for name in (*tags, *(name for name in value if name not in tags)):
        unknown = _Fault(0, "", "is an unknown parameter")
        if fault := checks[name](value[name]) if name in checks else unknown:
            return _inside(f".{name}", fault)
    lacking = next((name for name in required if name not in value), None)
    return None if lacking is None else _Fault(1, f".{lacking}", "is required")


@cache
def _fields(params: Any) -> tuple[dict[str, _Check], list[str]]:
    hints = get_type_hints(params, include_extras=True)
    required = [name for name, hint in hints.items() if _is_required(hint)]
    return {name: _check_of(hint) for name, hint in hints.items()}, required


def _is_required(hint: Any) -> bool:
    origin: Any = get_origin(hint)
    return origin is Required


def _inside(step: str, fault: _Fault | None) -> _Fault | None:
    return fault and _Fault(fault.depth + 1, step + fault.path, fault.why)
