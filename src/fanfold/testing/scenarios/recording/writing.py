"""A scenario as YAML that reads back as the same data, and that is safe to show in a terminal."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = '"' if not text.replace("\n", "").isprintable() else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _mapping(dumper: _Dumper, data: dict[str, Any]) -> yaml.Node:
    """A few short values go on one line."""
    short = len(str(data)) < 72 and not any(isinstance(v, dict | list) for v in data.values())
    flow = short and not {"say", "press", "person", "start", "reply"} & data.keys()
    return dumper.represent_mapping("tag:yaml.org,2002:map", data, flow_style=flow)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(dict, _mapping)


def to_yaml(scenario: dict[str, Any], comments: Iterable[str] = ()) -> str:
    head = [f"# {line}\n" for comment in comments for line in textwrap.wrap(comment, 98)]
    body = yaml.dump(scenario, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)
    # These are only left in double quotes and in comments, so escaping them changes nothing.
    return "".join(
        each if each.isprintable() or each == "\n" else f"\\U{ord(each):08X}"
        for each in "".join([*head, body])
    )
