import pytest

from fanfold.testing import ScriptedEndpoint
from tests.cluster.fleet import Fleet
from tests.server.desk import Desk, concierge
from tests.services import new_database


@pytest.fixture
def endpoint(isolated, monkeypatch):
    with ScriptedEndpoint(concierge) as endpoint:
        for name, value in endpoint.env.items():
            monkeypatch.setenv(name, value)
        yield endpoint


@pytest.fixture
def desk(tmp_path, endpoint):
    return Desk(tmp_path / "desk")


@pytest.fixture
async def fleet(desk):
    async with new_database() as url:
        fleet = Fleet(desk, url)
        yield fleet
        await fleet.aclose()
