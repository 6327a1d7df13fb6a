import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import get_args

import pytest

from fanfold.settings import Settings, load_settings

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ("settings.md", "tools.md", "lookup-tables.md")
TEXT = "".join((DOCS / page).read_text(encoding="utf-8") for page in PAGES)


def keys_of(kind):
    for inner in get_args(kind):
        yield from keys_of(inner)
    for each in fields(kind) if is_dataclass(kind) else ():
        if "derived" not in each.metadata:
            yield each.name
            yield from keys_of(each.type)


def test_every_key_is_in_the_manual():
    keys = set(keys_of(Settings))
    assert {"entry", "reset_ms", "webhook"} <= keys
    assert [key for key in keys if not re.search(rf"[`\[.]{key}\b|\b{key} =", TEXT)] == []


@pytest.mark.parametrize("example", re.findall(r"```toml\n(.*?)```", TEXT, re.DOTALL))
def test_the_examples_load(tmp_path, example):
    (tmp_path / "fanfold.toml").write_text(example, encoding="utf-8")
    found = load_settings(tmp_path)
    assert (found != Settings(), found.warnings) == (True, ())
