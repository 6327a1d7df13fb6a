from base64 import b64encode

from tests.files import png

RUNS = "/v1/pipelines/size/runs"
SIZE = """
from fanfold import File, pipeline, step

@step
def measure(scan: File) -> int:
    return len(scan.data)

size = pipeline(measure, name="size")
"""


async def test_a_file_is_given_by_its_content_and_never_by_a_path(serve, desk):
    desk.write("pipelines.py", SIZE)
    (path := desk.folder / "scan.png").write_bytes(png())
    server = await serve()
    scan = {"data": b64encode(png()).decode(), "media_type": "image/png"}
    result = await server.post(RUNS, {"inputs": {"scan": scan}, "run_id": "r"})
    assert result["output"] == len(png())
    assert scan["data"] not in str(await server.get("/v1/runs/r"))

    for wrong in (str(path), {"path": str(path)}, {"data": str(path)}):
        refused = await server.call("POST", RUNS, {"inputs": {"scan": wrong}})
        assert (refused.status, "base64" in refused.body["detail"]) == (422, True)
