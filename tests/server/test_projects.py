"""Two servers on one store."""

from tests.server.desk import Desk


async def test_a_server_neither_shows_nor_erases_another_projects_data(serve, tmp_path):
    desk, shop = await serve(), await serve(folder=Desk(tmp_path / "shop").folder)
    path = await desk.conversation(id="1", user_id="ann", variables={"angry": True})
    run = (await desk.post(f"{path}/messages", {"text": "Hi"}))["run"]

    for method, route in [
        ("GET", path),
        ("GET", f"{path}/events"),
        ("DELETE", path),
        ("GET", f"/v1/runs/{run}"),
        ("GET", f"/v1/runs/{run}/events"),
        ("POST", f"/v1/runs/{run}/cancel"),
    ]:
        assert (await shop.call(method, route)).status == 404, route
    assert (await shop.call("POST", f"{path}/human", {"text": "Hello"})).status == 404
    assert (await desk.get("/v1/conversations?order=urgent&q=Hi"))["total"] == 1
    for query in ("", "?q=Hi", "?q=ann"):
        assert (await shop.get(f"/v1/runs{query}"))["runs"] == []
    for query in ("", "?q=Hi", "?q=ann", "?status=escalated", "?order=urgent"):
        nothing = {"conversations": [], "next": None, "total": 0}
        assert await shop.get(f"/v1/conversations{query}") == nothing
    await shop.conversation(id="1", user_id="bob")
    assert (await shop.call("DELETE", "/v1/users/ann")).status == 204

    assert len((await desk.get(path))["messages"]) == 2
