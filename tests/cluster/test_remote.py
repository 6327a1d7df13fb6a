import pytest

from fanfold.testing import ScriptedEndpoint
from tests.remote.peers import Firm, desk_agents, free_port, routing, sdk_server, write
from tests.remote.test_barrier import BOTH, MERGED, done, ended

pytestmark = pytest.mark.services


@pytest.fixture
def endpoint(isolated, monkeypatch):
    with ScriptedEndpoint(routing) as endpoint:
        for name, value in endpoint.env.items():
            monkeypatch.setenv(name, value)
        yield endpoint


async def test_a_barrier_is_met_by_other_processes_than_those_that_set_it(fleet, endpoint):
    firm, folder = Firm(), fleet.desk.folder
    async with sdk_server(firm) as url:
        settings = (folder / "fanfold.toml").read_text()
        for file in (folder / "agents").iterdir():
            file.unlink()
        public = f'public_url = "http://127.0.0.1:{free_port()}"\n'
        write(folder, desk_agents(url, "ASYNC: true"), public + settings)
        (first,) = await fleet.workers()
        desk = await fleet.server()
        pending = await desk.post(f"{await desk.conversation()}/messages", BOTH)
        assert pending["status"] == "pending"
        first.kill()
        desk.kill()

        await fleet.workers()
        desk, token = await fleet.server(), {"X-A2A-Notification-Token": firm.pushes[0].token}
        for _ in range(2):
            await desk.post(f"/a2a/callbacks/{pending['run']}", done(), token)
        turn = (await ended(desk, pending["run"]))["turn"]

    assert MERGED in turn["reply"]
    assert ((folder / "calls").read_text(), len(endpoint.prompts)) == ("spa\n", 2)
