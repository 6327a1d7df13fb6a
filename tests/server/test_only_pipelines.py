import pytest

from fanfold import Project
from fanfold.cli.app import invoke
from fanfold.engine.errors import SettingsError
from fanfold.project.worker import ProjectWorker

PIPELINES = """
from fanfold import step

@step
def _double(n: int) -> int:
    return 2 * n

job = _double >> _double
each = _double.map()
"""


@pytest.fixture
def jobs(tmp_path):
    (folder := tmp_path / "jobs").mkdir()
    (folder / "pipelines.py").write_text(PIPELINES)
    return folder


async def test_they_are_served_and_listed_under_their_exported_names(serve, jobs):
    server = await serve(folder=jobs)

    assert (await server.post("/v1/pipelines/job/runs", {"inputs": {"n": 2}}))["output"] == 8
    assert (await server.post("/v1/pipelines/each/runs", {"inputs": {"n": [1]}}))["output"] == [2]

    assert [run["name"] for run in (await server.get("/v1/runs"))["runs"]] == ["each", "job"]
    served = await server.get("/v1/agents")
    assert (served["entry"], served["agents"], served["pipelines"]) == (None, [], ["job", "each"])
    assert "Pipelines: job, each" in server.log and "chat window" not in server.log
    for method, path in [
        ("POST", "/v1/conversations"),
        ("POST", "/v1/conversations/c/messages"),
        ("POST", "/v1/sessions"),
        ("POST", "/v1/ag-ui"),
        ("POST", "/a2a"),
        ("GET", "/.well-known/agent-card.json"),
        ("GET", "/demo"),
    ]:
        refused = await server.call(method, path, {} if method == "POST" else None)
        assert (refused.status, refused.body["code"]) == (404, "no_agents"), path
    assert (await server.get("/v1/conversations"))["conversations"] == []
    for path in ("/v1/report", "/v1/review", "/v1/labels", "/v1/doubts", "/metrics", "/healthz"):
        await server.get(path)


def test_check_reads_them_and_a_conversation_is_refused(jobs, capfd):
    assert invoke(["check", str(jobs)]) == 0
    assert capfd.readouterr().out == "Checked 1 file: no faults.\n"
    with pytest.raises(SettingsError, match="no agents, only pipelines"):
        Project.load(jobs)

    (jobs / "pipelines.py").write_text("def broken(\n")
    assert invoke(["check", str(jobs)]) == 1
    assert "pipelines.py:1" in capfd.readouterr().out


async def test_a_folder_with_nothing_to_serve_is_refused(serve, jobs):
    (jobs / "pipelines.py").write_text("LIMIT = 3\n")
    with pytest.raises(AssertionError, match=r"error: .* exports no pipeline"):
        await serve(folder=jobs)
    (jobs / "pipelines.py").unlink()
    with pytest.raises(AssertionError, match=r"error: .* no agents, and no pipelines\.py"):
        await serve(folder=jobs)


def test_a_worker_refuses_a_folder_with_nothing_to_execute(jobs):
    (jobs / "pipelines.py").unlink()
    with pytest.raises(SettingsError, match="no agents and no pipelines"):
        ProjectWorker(jobs, {"cluster": {"temporal": "127.0.0.1:1"}})


async def test_settings_in_the_file_are_not_ignored_in_silence(serve, jobs):
    configured = "import fanfold\nfanfold.configure(limits={'map_items': 1})\n"
    (jobs / "pipelines.py").write_text(configured + PIPELINES)
    server = await serve(folder=jobs)
    assert "set `limits` in fanfold.toml" in server.log
