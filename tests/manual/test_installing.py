"""fanfold is not on PyPI, so all advice installs it from a clone."""

import re
import sys
import tomllib
from typing import get_args

import pytest

from fanfold.engine.errors import SettingsError
from fanfold.engine.extras import Extra
from fanfold.stores.urls import open_store
from tests.manual.reader import ROOT

INSTALL = r"pip3? install|pipx \w+|uv add|uv tool \w+|uvx"
BY_NAME = re.compile(rf"""fanfold\[|\b(?:{INSTALL})\s+(?:-\S+\s+)*["']?fanfold\b""")
TEXTS = (".md", ".py", ".toml", ".html", ".js", ".yaml", ".abl")


def pages_and_sources():
    folders = [(ROOT / folder).rglob("*") for folder in ("docs", "src", "examples", "benchmarks")]
    for found in [ROOT.glob("*"), *folders]:
        yield from (path for path in found if path.suffix in TEXTS)


def test_no_page_or_message_installs_fanfold_by_name():
    assert [
        f"{path.relative_to(ROOT)}: {found[0]}"
        for path in pages_and_sources()
        for found in BY_NAME.finditer(path.read_text(encoding="utf-8"))
    ] == []


def test_every_extra_that_is_advised_exists():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    advised = {
        extra
        for path in pages_and_sources()
        for names in re.findall(r'install "\.\[([\w,]+)\]"', path.read_text(encoding="utf-8"))
        for extra in names.split(",")
    }
    assert advised | set(get_args(Extra)) == set(project["optional-dependencies"])


def test_a_missing_extra_is_installed_from_the_clone(monkeypatch):
    monkeypatch.setitem(sys.modules, "fanfold.stores.postgres", None)
    with pytest.raises(SettingsError) as refused:
        open_store("postgresql://db/fanfold")
    assert str(refused.value) == (
        "a PostgreSQL store needs the `postgres` extra: "
        'run `pip install ".[postgres]"` in your clone of fanfold'
    )
