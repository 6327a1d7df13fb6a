"""An operator lists and settles the calls in doubt over HTTP."""

from tests.conversations.test_side_effects import DESK, IN_DOUBT, ONLY_ONCE, PAY_FLOW

TOOLS = "def charge(amount: float):\n    raise TimeoutError\n\ndef look():\n    return {}\n"
PAY = {"text": "Pay the bill"}


async def test_a_conversation_goes_on_once_its_call_is_settled(serve, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    (folder / "all.agent.abl").write_text(DESK + PAY_FLOW)
    (folder / "tools.py").write_text(TOOLS)
    shop, other = await serve(folder=folder, env={"FANFOLD_MODEL": ""}), await serve()
    path = await shop.conversation(id="c", user_id="ann")
    assert (await shop.post(f"{path}/messages", PAY))["reply"] == IN_DOUBT

    [doubt] = (await shop.get("/v1/doubts?conversation=c"))["doubts"]
    assert (doubt["tool"], doubt["arguments"]) == ("charge", {"amount": 40})
    assert await shop.get("/v1/doubts?run=none") == await other.get("/v1/doubts") == {"doubts": []}
    settle, done = f"/v1/doubts/{doubt['key']}/settle", {"done": True, "result": {"receipt": 7}}
    assert (await other.call("POST", settle, done)).status == 404
    for body in ({}, {"done": "no"}, done | {"done": False}):
        assert (await shop.call("POST", settle, body)).status == 422
    assert await shop.post(settle, done) == doubt
    assert (await shop.call("POST", settle, done)).status == 404
    assert (await shop.post(f"{path}/messages", PAY))["reply"] == f"Paid: 7.{ONLY_ONCE}"

    assert (await shop.post(f"{path}/messages", PAY))["reply"] == IN_DOUBT
    await shop.call("DELETE", "/v1/users/ann")
    assert await shop.get("/v1/doubts") == {"doubts": []}
