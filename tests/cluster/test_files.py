import pytest

import fanfold
from fanfold import File
from fanfold.pipelines import configuration
from fanfold.pipelines.loading import exported
from tests.files import pdf, png
from tests.services import sql

pytestmark = pytest.mark.services

SCANS = """\
from fanfold import File, step


@step
def stamp(scan: File, cover: File) -> File:
    return File(scan.data + cover.data[:4])


@step
def endings(stamped: list[File]) -> list[str]:
    return [each.data[-4:].decode() for each in stamped]


job = stamp.map(distribute=True) >> endings
"""


async def test_files_go_to_the_batches_of_a_map_and_come_back(fleet, monkeypatch):
    (fleet.desk.folder / "agents").rename(fleet.desk.folder.parent / "agents")
    fleet.desk.write("scans.py", SCANS)
    monkeypatch.chdir(fleet.desk.folder)
    monkeypatch.setattr(configuration, "defaults", configuration.Defaults())
    job = exported(fleet.desk.folder / "scans.py")["job"]
    await fleet.workers()
    scans = [File(png(n)) for n in range(3)]
    result = await fanfold.arun(job, run_id="r", scan=scans, cover=File(pdf()))
    assert result.output == ["%PDF"] * 3
    assert await sql(fleet.url, "SELECT count(*) FROM runs WHERE parent = 'r'") == [(3,)]
    assert await sql(fleet.url, "SELECT count(*) FROM files") == [(7,)]

    (store,) = configuration.defaults.stores.values()
    await store.erase_run("r")
    await store.aclose()
    assert await sql(fleet.url, "SELECT count(*) FROM files") == [(0,)]
