"""A function's parameters as a model is shown them, and arguments as the function wants them."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from inspect import Parameter
from typing import Annotated, Any, get_args, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.errors import PydanticUserError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from fanfold.engine.errors import SettingsError
from fanfold.engine.runnable import ToolContext
from fanfold.tools.errors import bad_arguments

_SECTION = re.compile(
    r"^\s*(?:(?:Args|Arguments|Parameters|Returns?|Raises|Yields):\s*$|:(?:param|returns?|raises)\b)",
    re.MULTILINE,
)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def signature_of(fn: Callable[..., Any]) -> inspect.Signature:
    """The signature with its annotations resolved. One that cannot be resolved takes anything."""
    signature = inspect.signature(fn)
    inner = inspect.unwrap(fn.func if isinstance(fn, partial) else fn)
    module = sys.modules.get(getattr(inner, "__module__", ""))
    names = getattr(inner, "__globals__", vars(module) if module else {})
    return signature.replace(
        parameters=[
            each.replace(annotation=_resolved(each.annotation, names))
            for each in signature.parameters.values()
        ]
    )


def _resolved(annotation: Any, names: dict[str, Any]) -> Any:
    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    try:
        return get_type_hints(holder, names, include_extras=True)["value"]
    except (NameError, AttributeError, TypeError, SyntaxError):  # imported only for type checkers
        return ToolContext if re.search(r"\bToolContext\b", str(annotation)) else Any


def summary_of(doc: str | None) -> str:
    """A docstring up to its list of parameters."""
    return _SECTION.split(inspect.cleandoc(doc or ""))[0].strip()


class Parameters:
    """A function's parameters. `schema` leaves out the parameters that take a `ToolContext`."""

    def __init__(self, tool: str, signature: inspect.Signature, doc: str | None = None) -> None:
        self._tool = tool
        self._all = [each for each in signature.parameters.values() if each.kind not in _VARIADIC]
        self._contexts = [each.name for each in self._all if is_context(each.annotation)]
        shown = [each for each in self._all if each.name not in self._contexts]
        # Fields go by number, since a parameter may be called `schema`, `json` or `_id`.
        self._names = {f"p{index}": each.name for index, each in enumerate(shown)}
        fields: dict[str, Any] = {
            key: _field(each, doc or "") for key, each in zip(self._names, shown, strict=True)
        }
        takes_more = any(p.kind is Parameter.VAR_KEYWORD for p in signature.parameters.values())
        config = ConfigDict(extra="allow" if takes_more else "forbid", coerce_numbers_to_str=True)
        try:
            self._model = create_model("Arguments", __config__=config, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        except PydanticUserError:
            raise SettingsError(_unusable(tool, shown)) from None
        del self.schema["title"]

    def bind(
        self, arguments: Mapping[str, Any], context: Callable[[], ToolContext]
    ) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments of a call. Raises `StepError` if they do not fit."""
        try:
            checked = self._model.model_validate(self._given(arguments))
        except ValidationError as exc:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in exc.errors())
            raise bad_arguments(self._tool, "; ".join(faults)) from None
        values = {name: getattr(checked, key) for key, name in self._names.items()}
        values |= (checked.model_extra or {}) | {name: context() for name in self._contexts}
        by_place = [each.name for each in self._all if each.kind is Parameter.POSITIONAL_ONLY]
        return [values.pop(name) for name in by_place], values

    def checked(self, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """The arguments in their declared types, less those that have their default value.

        Those that do not fit stay as they are, for the call to refuse.
        """
        try:
            model = self._model.model_validate(self._given(arguments))
        except ValidationError:
            return arguments
        given: dict[str, Any] = model.model_dump(
            by_alias=True, exclude_unset=True, exclude_defaults=True, warnings=False
        )
        return given

    def _given(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Models send null for an option that they leave out, so null yields to a default."""
        optional = {each.name for each in self._all if each.default is not Parameter.empty}
        return {
            name: value
            for name, value in arguments.items()
            if value is not None or name not in optional or self._takes_none(name)
        }

    def _takes_none(self, name: str) -> bool:
        return {"type": "null"} in self.schema["properties"].get(name, {}).get("anyOf", ())


class _Untitled(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def is_context(annotation: Any) -> bool:
    return annotation is ToolContext or ToolContext in get_args(annotation)


def _annotation(parameter: Parameter) -> Any:
    return Any if parameter.annotation is Parameter.empty else parameter.annotation


def _field(parameter: Parameter, doc: str) -> tuple[Any, Any]:
    annotation, default = _annotation(parameter), parameter.default
    if isinstance(default, FieldInfo):
        annotation, default = Annotated[annotation, default], ...
    about = _described(parameter.name, doc)
    named = Field(alias=parameter.name, description=about) if about else Field(alias=parameter.name)
    if default is Parameter.empty or default is ...:
        return annotation, named
    return Annotated[annotation, named], default


def _described(name: str, doc: str) -> str | None:
    """What a docstring in the Google or Sphinx manner says of a parameter."""
    line = rf"^([ \t]*)(?::param (?:\S+ )?)?{name}(?: \([^)]*\))?:(.*(?:\n\1[ \t]+\S.*)*)"
    match = re.search(line, doc, re.MULTILINE)
    return " ".join(match[2].split()) if match else None


def _unusable(tool: str, parameters: list[Parameter]) -> str:
    fine = set()
    for each in parameters:
        with suppress(PydanticUserError):
            TypeAdapter(_annotation(each)).json_schema()
            fine.add(each.name)
    names = ", ".join(f"`{each.name}`" for each in parameters if each.name not in fine)
    return (
        f"tool {tool}: the type of {names or 'a parameter'} cannot be given as JSON; annotate it "
        "with a plain type, a dataclass or a Pydantic model, or make the value inside the function"
    )
