import asyncio
import ssl
import sys
from contextlib import asynccontextmanager, suppress

import pytest
import trustme

from fanfold import Project
from fanfold.engine.errors import SettingsError, StoreError
from fanfold.project.worker import ProjectWorker
from tests.services import address

UNUSED = "postgresql:///never-opened"


@pytest.mark.parametrize(
    ("store", "cluster", "says"),
    [
        ("sqlite://", {}, "needs a PostgreSQL store, since"),
        ("memory://", {}, "needs a PostgreSQL store, since"),
        (UNUSED, {"api_key_env": "FANFOLD_UNSET"}, "set FANFOLD_UNSET"),
        (UNUSED, {"tls_ca": "absent.pem"}, r"`tls_ca`.*absent\.pem"),
        (UNUSED, {"tls_cert": "fanfold.toml"}, "give both"),
        (UNUSED, {"tls": False, "tls_server_name": "x"}, "remove one"),
        (UNUSED, {"worker_capacity": 0}, "worker_capacity"),
    ],
)
def test_wrong_settings_are_refused_before_anything_connects(desk, store, cluster, says):
    settings = {"store": store, "cluster": {"temporal": "never-opened", **cluster}}
    with pytest.raises(SettingsError, match=says):
        Project.load(desk.folder, **settings)
    with pytest.raises(SettingsError, match=says):
        ProjectWorker(desk.folder, settings)


def test_what_a_caller_cannot_pass_on_to_workers_is_a_warning(desk):
    with pytest.warns(UserWarning, match="model= has no effect"):
        Project.load(
            desk.folder, model="openai/x", store=UNUSED, cluster={"temporal": "never-opened"}
        )


def test_a_worker_needs_a_cluster(desk):
    with pytest.raises(SettingsError, match="FANFOLD_TEMPORAL"):
        ProjectWorker(desk.folder, {})


def test_a_missing_extra_is_named(desk, monkeypatch):
    for name in [
        name for name in sys.modules if name.startswith(("fanfold.cluster.", "temporalio"))
    ]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "temporalio", None)
    with pytest.raises(SettingsError, match=r"\.\[cluster\].. in your clone"):
        Project.load(desk.folder, store=UNUSED, cluster={"temporal": "never-opened"})


@asynccontextmanager
async def behind_tls(authority):
    """Temporal, behind a proxy that wants a client certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["h2"])
    context.verify_mode = ssl.CERT_REQUIRED
    authority.issue_cert("temporal.test").configure_cert(context)
    authority.configure_trust(context)

    async def pipe(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        up_reader, up_writer = await asyncio.open_connection(*address("TEST_TEMPORAL").split(":"))
        await asyncio.gather(pipe(reader, up_writer), pipe(up_reader, writer))

    server = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    server.close()


@pytest.mark.services
async def test_temporal_is_reached_over_tls_with_a_certificate_and_a_key(fleet, monkeypatch):
    authority, folder = trustme.CA(), fleet.desk.folder
    own = authority.issue_cert("worker.test")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    trustme.CA().cert_pem.write_to_path(folder / "other.pem")
    own.cert_chain_pems[0].write_to_path(folder / "own.pem")
    own.private_key_pem.write_to_path(folder / "own.key")
    monkeypatch.setenv("TEMPORAL_KEY", "a-key-for-temporal")
    async with behind_tls(authority) as temporal:
        fleet.configure(
            'tls_ca = "ca.pem"\ntls_cert = "own.pem"\ntls_key = "own.key"\n'
            'tls_server_name = "temporal.test"\napi_key_env = "TEMPORAL_KEY"',
            temporal=temporal,
        )
        await fleet.workers()
        project = fleet.project()
        assert (await project.conversation().send("Hi")).reply == "You said: Hi"
        assert (await project._turns.dispatcher.temporal.client()).api_key == "a-key-for-temporal"
        with pytest.raises(StoreError, match="cannot be reached"):
            await fleet.project(cluster={"tls_ca": "other.pem"}).conversation().send("Hi")
