"""The manual's tables of events are held to the events' declarations."""

import re

import pytest

from fanfold.conversation.events import EVENT_TYPES
from tests.manual.reader import ROOT

TABLE = re.compile(r"^\| event \| (?:says|holds) \|\n\|---\|---\|\n((?:\|.*\n)+)", re.M)
ROWS = [
    pytest.param(event, re.findall(r"`(\w+)`", description), id=f"{page.stem}-{event}")
    for page in sorted(ROOT.glob("docs/*.md"))
    for table in TABLE.findall(page.read_text(encoding="utf-8"))
    for events, description in (row.strip("|").split("|") for row in table.splitlines())
    for event in re.findall(r"`(\w+)`", events)
]
# These are values of a field, which a row quotes too.
VALUES = {"message_read": {"local", "model"}, "sub_intent": {"keyword", "classifier"}}


def test_the_tables_are_found():
    assert len(ROWS) > 30


@pytest.mark.parametrize(("event", "quoted"), ROWS)
def test_an_event_in_a_table_is_declared_with_the_fields_that_it_names(event, quoted):
    assert set(quoted) - VALUES.get(event, set()) <= set(EVENT_TYPES[event].fields)
