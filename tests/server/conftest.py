import pytest

from fanfold.testing import ScriptedEndpoint
from tests.server.desk import Desk, concierge
from tests.server.serving import Server
from tests.services import new_database


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk")


@pytest.fixture
def endpoint():
    with ScriptedEndpoint(concierge) as endpoint:
        yield endpoint


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
async def store(request, tmp_path):
    """The environment that gives a server each kind of store."""
    if request.param == "sqlite":
        yield {"FANFOLD_STORE": f"sqlite:///{tmp_path}/store.db"}
        return
    async with new_database() as url:
        yield {"FANFOLD_STORE": url}


@pytest.fixture
def serve(desk, endpoint):
    """`await serve(*flags, folder=, env=, key=)` starts a server, by default of `desk`."""
    servers = []

    async def start(*flags, folder=desk.folder, env=None, key=None):
        servers.append(Server(folder, *flags, env=endpoint.env | (env or {}), key=key))
        return await servers[-1].ready()

    yield start
    for server in servers:
        server.kill()
