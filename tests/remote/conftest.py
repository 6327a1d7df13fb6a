import pytest

from fanfold.testing import ScriptedEndpoint
from tests.remote.peers import Firm, routing
from tests.server.serving import Server


@pytest.fixture
def firm():
    return Firm()


@pytest.fixture
def serve():
    servers = []

    async def start(folder, *flags, key=None, env=None):
        servers.append(Server(folder, *flags, env=endpoint.env | (env or {}), key=key))
        return await servers[-1].ready()

    with ScriptedEndpoint(routing) as endpoint:
        start.endpoint = endpoint
        yield start
        for server in servers:
            server.kill()
