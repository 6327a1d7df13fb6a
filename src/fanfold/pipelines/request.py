"""A run's stored request: enough to execute it again elsewhere."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from fanfold.engine.codec import describe, dumps
from fanfold.engine.errors import ChangedRun, SettingsError
from fanfold.engine.issued_tokens import keep_issued
from fanfold.engine.journal import RunSpec
from fanfold.engine.keys import pack, unpack, with_keys_of
from fanfold.engine.redaction import map_leaves
from fanfold.engine.run import Run
from fanfold.engine.secret_refs import from_stored, to_stored
from fanfold.engine.step import ADDRESS
from fanfold.pipelines.credentials import credentials_in, renewable_in
from fanfold.pipelines.input_files import referring
from fanfold.pipelines.input_losses import Content, content_of
from fanfold.pipelines.nodes import Shape
from fanfold.pipelines.object_states import note_given, state_of, was_given
from fanfold.pipelines.results import plain

_NAMES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class RunRequest:
    """A run's inputs and options.

    `objects` names the inputs that were not JSON data. `rerun` lets a step whose inputs have
    changed run again. `first` has the value that a renewed credential began with, which stands for
    it in the digests of steps.
    """

    shape: Shape
    inputs: dict[str, Any] = field(default_factory=dict)
    objects: list[str] = field(default_factory=list)
    timeout: float | None = None
    tags: list[str] = field(default_factory=list)
    retry_failed: bool = False
    rerun: bool = False
    first: dict[str, str] = field(default_factory=dict)
    allow_changes: bool = False
    states: dict[str, list[str]] = field(default_factory=dict)
    """Of the objects whose text holds an address in memory, as they were when they were first
    given, each with its latest text.
    """
    contents: dict[str, Content] = field(default_factory=dict)
    """Of each of the `objects`, to tell whether it is restored whole."""
    raw_bytes: list[str] = field(default_factory=list)
    answers: dict[str, Any] = field(default_factory=dict)
    """By question. Once the run has taken one, its step's record has it."""

    @classmethod
    def of(cls, spec: RunSpec) -> Self:
        if spec.kind != "pipeline":
            raise SettingsError(f"run {spec.id} is a turn of a conversation, not a pipeline's run")
        data = from_stored(spec.input)
        return cls(**data | {"inputs": unpack(data.get("inputs", {}))})

    def to_json(self) -> str:
        data = {name: getattr(self, name) for name in self.__slots__}
        named = {*(each.value for each in credentials_in(self.inputs)), *self.first.values()}
        return to_stored(dumps(data | {"inputs": pack(self.inputs)}), named=named)

    def following(self, stored: "RunRequest", *, goes_on: bool) -> Self:
        """As the next request of a stored run. One that `goes_on` may be given fresh tokens."""
        now, before = renewable_in(self.inputs) if goes_on else {}, renewable_in(stored.inputs)
        renewed = {path: old for path, old in before.items() if now.get(path, old) != old}
        return replace(self, first=renewed | stored.first)

    def with_objects(self, given: Mapping[str, Any], stored: "RunRequest | None") -> Self:
        """An object that is passed again in another process keeps the text that it first had, if
        that differs only in its address, and its state is what it was then.
        """
        texts, states = dict(self.inputs), dict(stored.states if stored else {})
        for name in given.keys() & self.objects:
            before = stored.inputs.get(name) if stored else None
            first, latest = states.get(name, (None, None))
            if not (isinstance(text := texts[name], str) and ADDRESS.search(text)):
                continue
            if text == before and first is None:
                continue
            same = text == latest and was_given(given[name], first)
            state = first if first and same else state_of({name: given[name]})
            if state == first and ADDRESS.sub("", text) == ADDRESS.sub("", str(before)):
                texts[name] = before
            elif text == before:  # another object, which has come to lie at the same address
                texts[name] = ADDRESS.sub(f" at 0x{state[:12]}", text)
            note_given(given[name], state)
            states[name] = [state, text]
        contents = {n: c for n, c in (stored.contents if stored else {}).items() if n not in given}
        for name in given.keys() & self.objects:
            contents[name] = content_of(given[name], texts[name])
        return replace(self, inputs=texts, states=states, contents=contents)

    def first_texts(self, given: Mapping[str, Any]) -> dict[str, str]:
        """The first text of each object in `states`, by the text that it has now."""
        pairs = ((plain(given[name]), self.inputs[name]) for name in given.keys() & self.states)
        return {now: first for now, first in pairs if isinstance(now, str) and now != first}

    def keep_credentials(self, run: Run) -> None:
        found = list(credentials_in(self.inputs))
        for value in (*(each.value for each in found if not each.listed), *self.first.values()):
            keep_issued(value, "login")
        run.credentials_of_items = {each.value for each in found if each.listed}
        run.renewed = self._stand_ins(self.inputs)

    def _stand_ins(self, inputs: Mapping[str, Any]) -> dict[str, str]:
        now = renewable_in(inputs) if self.first else {}
        return {now[path]: old for path, old in self.first.items() if path in now}

    def _as_at_first(self, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
        if not (stand_ins := self._stand_ins(inputs)):
            return inputs
        return dict(map_leaves(inputs, lambda leaf: stand_ins.get(str(leaf), leaf)))

    def refuse_changes(self, run_id: str, stored: "RunRequest") -> None:
        how = "resume(..., allow_changes=True)"
        if self.shape != stored.shape:
            changed = _steps(self.shape) ^ _steps(stored.shape)
            names = sorted({name for name, _ in changed})[:_NAMES_SHOWN]
            what = f"the pipeline has changed ({', '.join(names) or 'its layout'})"
            how += f" or `fanfold resume {shlex.quote(run_id)} --allow-changes`"
        elif names := _differing(self._as_at_first(self.inputs), self._as_at_first(stored.inputs)):
            what = f"it had other inputs ({', '.join(names)})"
        else:
            return
        raise ChangedRun(
            f"run {run_id} was not resumed, since {what}. Use another run id, or run again only "
            f"the steps that this affects, with {how}"
        )


def stored_inputs(inputs: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The inputs as JSON data with their own keys, and the names of those that were not data."""
    data = {name: with_keys_of(value, plain(value)) for name, value in inputs.items()}
    objects = [name for name, value in inputs.items() if not _same(value, data[name])]
    return referring(inputs, data, objects), objects


def _same(value: Any, data: Any) -> bool:
    if type(value) is not type(data):
        return False
    if isinstance(value, dict):
        return _same(list(value), list(data)) and all(map(_same, value.values(), data.values()))
    return not isinstance(value, list) or (len(value) == len(data) and all(map(_same, value, data)))


def _differing(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """Compared as text, under which NaN is itself and 1 is not True."""
    return sorted(
        name
        for name in one.keys() | other.keys()
        if name not in one or name not in other or describe(one[name]) != describe(other[name])
    )


def _steps(shape: Shape) -> set[tuple[str, str]]:
    return {(each["name"], dumps({**each, "parts": []})) for each in _leaves(shape)}


def _leaves(shape: Shape) -> Iterator[Shape]:
    if shape["kind"] in ("agent", "step"):
        yield shape
    for part in shape["parts"]:
        yield from _leaves(part)
