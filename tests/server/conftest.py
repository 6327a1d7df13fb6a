import pytest

from fanfold.testing import ScriptedEndpoint
from tests.server.desk import Desk, concierge
from tests.server.serving import Server


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk")


@pytest.fixture
def endpoint():
    with ScriptedEndpoint(concierge) as endpoint:
        yield endpoint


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
