"""The values of `--set`. Text stays text, so that an order number "007" keeps its zeros."""

import json
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from fanfold.abl.program import Agent, Program
from fanfold.engine.errors import SettingsError

_WORDS = {"true": True, "false": False, "null": None}
_NUMBER_TYPES = ("number", "integer", "int", "float", "currency")


def presets(texts: Mapping[str, str], program: Program, entry: str) -> dict[str, Any]:
    agents = [program.agents[entry], *program.agents.values()]
    return {name: _value(name, text, _declared_type(name, agents)) for name, text in texts.items()}


def _declared_type(name: str, agents: Iterable[Agent]) -> str | None:
    for agent in agents:
        for declared in (agent.fields.get(name), agent.memory.session.get(name)):
            if declared is not None and declared.type:
                return declared.type.lower()
    return None


def _value(name: str, text: str, declared: str | None) -> Any:
    if (word := text.strip().lower()) in _WORDS:
        return _WORDS[word]
    if word.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return _number(name, text) if declared in _NUMBER_TYPES else text


def _number(name: str, text: str) -> int | float:
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    raise SettingsError(f"--set {name}: it is declared as a number, and {text!r:.80} is not one")
