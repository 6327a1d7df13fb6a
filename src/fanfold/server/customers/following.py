"""A customer's stream of messages, and of what is open."""

from collections.abc import AsyncGenerator
from typing import Any

from fanfold.conversation.delivery import mark_read
from fanfold.conversation.runner import open_turns
from fanfold.engine.customers import Token
from fanfold.server.customers.views import conversation_of, shown, view_of
from fanfold.server.feed import Subscription
from fanfold.server.service import Service
from fanfold.server.streams import encoded


async def follow(
    service: Service, token: Token, subscription: Subscription, after: int
) -> AsyncGenerator[bytes, None]:
    """The messages past the first `after`. It ends when the server stops, or with a `Problem`
    when the token does.
    """
    announced, version = set[str](), None
    while True:
        last = service.feed.closed
        stored = await conversation_of(service, token)
        turns = await open_turns(service.store, stored.id)
        if version != (version := (stored, [turn.spec.id for turn in turns])):
            view = await view_of(service, token)
            ended = [each for each in view.said if not each["pending"]]
            pending = [each for each in view.said if each["pending"]]
            new = ended[after:] + [each for each in pending if each["run"] not in announced]
            after, announced = len(ended), {each["run"] for each in pending}
            sent = {each["id"] for each in new}
            await mark_read(
                service.store, stored.id, [run for id, run in view.replies.items() if id in sent]
            )
            state = view.state | {"busy": view.open_run is not None}
            # With an id, so that a client that has had no message yet can go on from here too.
            yield b"".join([*map(_event, new), encoded("state", state, str(after))])
        if last:
            return
        await subscription.wait()


def _event(said: dict[str, Any]) -> bytes:
    """One that is pending will come again, so it is no place to go on from."""
    return encoded("message", shown(said), None if said["pending"] else said["id"])
