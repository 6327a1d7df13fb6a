"""Projects that share a store see, change and erase only their own data."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import asyncpg
import pytest

from fanfold import Project
from fanfold.engine.errors import RunNotFound, SettingsError
from fanfold.engine.journal import Batch, Claim, Ending, RunSpec
from fanfold.engine.listing import ConversationQuery
from fanfold.stores.urls import open_store
from fanfold.testing import ScriptedModel
from tests.services import sql
from tests.stores.format_1.hotel import HERE

COUNTER = """
AGENT: Counter
GOAL: "Count"
MEMORY:
  persistent:
    - PATH: visits
      DEFAULT_VALUE: 0
    - PATH: everybody
      SCOPE: project
      DEFAULT_VALUE: 0
FLOW:
  count:
    REASONING: false
    SET:
      visits = visits + 1
      everybody = everybody + 1
    RESPOND: "{{visits}} of {{everybody}}"
    THEN: COMPLETE
"""
HELPER = 'AGENT: Helper\nGOAL: "Help"\n'


def write(folder, agent=COUNTER, name=None):
    Path(folder, "agents").mkdir(parents=True, exist_ok=True)
    Path(folder, "agents", "a.agent.abl").write_text(agent)
    if name:
        Path(folder, "fanfold.toml").write_text(f'name = "{name}"')
    return Path(folder).resolve()


def load(folder, store, agent=COUNTER, **settings):
    return Project.load(write(folder, agent), store=store, **settings)


async def count(project, conversation=None, user="ann"):
    return (await project.conversation(conversation, user_id=user).send("Count me")).reply


async def test_the_same_ids_in_two_projects_are_two_conversations(store):
    heard = []
    model = ScriptedModel(lambda prompt: heard.append(str(prompt.messages)) or "Fine.")
    clinic, shop = (load(name, store, HELPER, model=model) for name in ("clinic", "shop"))

    first = await clinic.conversation("1", user_id="ann").send("My biopsy", message_id="m")
    second = await shop.conversation("1", user_id="bob").send("My parcel", message_id="m")
    again = await shop.conversation("1").send("My parcel", message_id="m")

    assert ["biopsy" in each for each in heard] == [True, False]
    assert first.run != second.run == again.run
    with pytest.raises(RunNotFound):
        await shop.resume(first.run)
    own = store.of("shop")
    assert [json.loads(each.text) for each in await own.messages("1")] == ["My parcel", "Fine."]
    assert [each.user_id for each in (await own.conversations(ConversationQuery()))[0]] == ["bob"]
    assert [each.spec.id for each in await own.runs(conversation="1")] == [second.run]


@pytest.mark.parametrize("whom", [{"user_id": "ann"}, {"conversation": "1"}])
async def test_memory_and_erasing_stay_within_a_project(store, whom):
    clinic, shop = load("clinic", store), load("shop", store)
    assert [await count(clinic, "1"), await count(clinic, "2")] == ["1 of 1", "2 of 2"]
    assert await count(shop, "1") == "1 of 1"

    assert await shop.forget(**whom) == 1

    assert await store.projects(conversation="1") == ["clinic"]
    assert (len(await store.runs()), len(await store.messages("1"))) == (2, 2)
    assert await count(clinic) == "3 of 3"


async def test_an_open_turn_and_its_sensitive_values_are_its_projects_alone(store):
    clinic, shop = store.of("clinic"), store.of("shop")
    claim = await clinic.claim(RunSpec("a", "turn", "desk", "0", conversation="1"))
    await clinic.append(claim, Batch(sensitive=['"secret"']))

    other = await shop.claim(RunSpec("b", "turn", "desk", "0", conversation="1"))

    assert isinstance(other, Claim)
    assert (other.sensitive, await shop.sensitive_in("1")) == ([], [])
    assert (await store.sensitive("a"), await store.sensitive("b")) == (['"secret"'], [])


async def test_a_pipelines_run_is_its_projects_or_else_everybodys(store):
    clinic, shop = store.of("clinic"), store.of("shop")
    for run, owner in (("clinic's", clinic), ("a script's", store)):
        claim = await owner.claim(RunSpec(run, "pipeline", "p", "0"))
        await owner.finish(claim, Batch(), Ending("completed", "1"))

    assert [each.spec.id for each in await shop.runs()] == ["a script's"]
    assert (await shop.run("clinic's"), await shop.erase_run("clinic's")) == (None, False)
    with pytest.raises(SettingsError, match="another project"):
        await shop.claim(RunSpec("clinic's", "pipeline", "p", "0"))
    assert await shop.erase_runs(ended_before=time.time()) == 1
    assert [each.spec.id for each in await store.runs()] == ["clinic's"]


async def test_a_project_that_was_renamed_is_told_how_to_adopt_its_data(store, caplog):
    await count(load("shop", store))
    assert not caplog.messages

    assert await load("shop-2", store).forget(user_id="nobody") == 0
    (told,) = caplog.messages
    assert 'name = "shop"' in told

    write("shop-2", name="shop")
    assert (await count(load("shop-2", store)), caplog.messages) == ("2 of 2", [told])


@pytest.mark.parametrize("name", ["", "a\tb", "x" * 257])
def test_a_name_is_printable_text(name):
    with pytest.raises(SettingsError, match="printable"):
        load("shop", "memory://", name=name)


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.services)])
def blank(request):
    return request.getfixturevalue("database") if request.param == "postgresql" else None


@pytest.fixture
async def earlier(blank):
    """A store of format 1, whose conversations were run from three folders, of which one is gone.

    Ann's was run from `spa`, under two models.
    """
    spa, inn = write("spa", name="The Spa"), write("inn")
    origins = {"paused": (inn, None), "queue": (spa, "a"), "finished": (spa, "b")}
    changes = [
        f"UPDATE runs SET origin = '{json.dumps({'project': str(folder), 'model': model})}'"
        f" WHERE conversation = '{conversation}'"
        for conversation, (folder, model) in origins.items()
    ] + [
        "UPDATE conversations SET user_id = CASE WHEN id IN ('queue', 'finished') THEN 'ann' END",
        "INSERT INTO memory VALUES ('project', '', 'everybody', NULL, '7')",
        "INSERT INTO memory VALUES ('user', 'bob', 'visits', NULL, '4')",
        "UPDATE memory SET path = 'visits' WHERE owner = 'ann'",
        "INSERT INTO sensitive (scope, owner, value) VALUES ('conversation', 'paused', '1')",
    ]
    if blank is None:
        shutil.copy(HERE / "store.db", "old.db")
        with closing(sqlite3.connect("old.db")) as db:
            db.executescript(";".join(changes))
    else:
        connection = await asyncpg.connect(blank)
        await connection.execute((HERE / "postgres.sql").read_text(encoding="utf-8"))
        await connection.close()
        for change in changes:
            await sql(blank, change)
    store = open_store(blank or "sqlite:///old.db")
    yield store
    await store.aclose()


@pytest.mark.parametrize("first", ["inn", "new"])
async def test_earlier_rows_go_to_their_folders_project_or_else_the_first(earlier, first):
    everything = {
        each.id for each in (await earlier.conversations(ConversationQuery()))[0]
    }  # a command assigns nothing
    (homeless,) = everything - {"paused", "queue", "finished"}

    assert await count(load(first, earlier), user="bob") == "5 of 8"

    owners = {each: await earlier.projects(conversation=each) for each in everything}
    assert owners == {
        "paused": ["inn"],
        "queue": ["The Spa"],
        "finished": ["The Spa"],
        homeless: [first],
    }
    spa = earlier.of("The Spa")
    assert len(await spa.messages("finished")) == 2
    assert {run.spec.conversation for run in await spa.runs()} == {"queue", "finished", None}
    assert await earlier.of("inn").sensitive_in("paused") == ["1"]
    assert await count(load("spa", earlier)) == "2 of 8"
    assert await count(load("inn", earlier)) == f"1 of {9 if first == 'inn' else 8}"
