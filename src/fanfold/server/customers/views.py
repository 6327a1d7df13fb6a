"""A conversation as its customer sees it. Each key is named here, so no new one can slip out."""

from dataclasses import dataclass
from typing import Any

from fanfold.conversation import buttons
from fanfold.conversation.result import Turn
from fanfold.conversation.state.thread import State
from fanfold.engine.customers import Token
from fanfold.engine.journal import ConversationInfo
from fanfold.engine.secret_refs import for_display
from fanfold.engine.sensitive import redactors_by_run
from fanfold.server.customers.rich_content import for_customer
from fanfold.server.customers.tokens import check_still_valid, unauthorized
from fanfold.server.following import open_run
from fanfold.server.service import Service
from fanfold.server.transcripts import read_messages

_MESSAGE_KEYS = ("id", "role", "text", "at", "author", "pending")


@dataclass(frozen=True)
class View:
    """A conversation, read for its customer.

    `said` has the messages as an operator reads them, and is not for the customer.
    """

    said: list[dict[str, Any]]
    status: str
    questions: list[dict[str, Any]]
    actions: list[dict[str, Any]]
    open_run: str | None

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [shown(each) for each in self.said]

    @property
    def state(self) -> dict[str, Any]:
        return {"status": self.status, "questions": self.questions, "actions": self.actions}

    @property
    def replies(self) -> dict[str, str]:
        """The turn of each stored message that the customer did not write, by the message's id."""
        stored = (each for each in self.said if not each["pending"])
        return {each["id"]: each["run"] for each in stored if each["role"] != "user"}


async def conversation_of(service: Service, token: Token) -> ConversationInfo:
    stored = await service.store.conversation(token.conversation)
    await check_still_valid(service, token)
    if stored is None:
        raise unauthorized()
    return stored


async def view_of(service: Service, token: Token) -> View:
    """Raises `Problem` if the token has ended."""
    view = await read_view(service, token.conversation)
    await check_still_valid(service, token)
    if view is None:
        raise unauthorized()
    return view


async def read_view(service: Service, conversation: str) -> View | None:
    """Read a conversation for its customer, or return None if there is none."""
    store = service.store
    while (stored := await store.conversation(conversation)) is not None:
        said = await read_messages(service.release.services, conversation)
        running = await open_run(store, conversation)
        redactor = redactors_by_run(await store.sensitive_in(conversation))
        # A turn that ends between the reads would put its reply beside the buttons before it.
        if await store.conversation(conversation) != stored:
            continue
        redact = redactor(next((each["run"] for each in said[::-1] if not each["pending"]), ""))
        questions, actions = _offered(stored)
        return View(
            said=said,
            status=stored.status,
            questions=[each | {"text": redact(each["text"])} for each in questions],
            actions=[each | {"label": redact(each["label"])} for each in actions],
            open_run=running,
        )
    return None


def reply_of(turn: Turn) -> dict[str, Any]:
    return {
        "status": turn.status,
        "reply": turn.reply,
        "questions": [{"id": q.id, "text": q.text, "kind": q.kind} for q in turn.questions],
        "actions": [{"id": action.id, "label": action.label} for action in turn.actions],
        **for_customer(turn.rich_content),
    }


def shown(said: dict[str, Any]) -> dict[str, Any]:
    """The id that a person gave their message is the helpdesk's business."""
    own_id = said["message_id"] if said["role"] == "user" else None
    rich = for_customer(said.get("rich_content", ()))
    return {key: said[key] for key in _MESSAGE_KEYS} | {"message_id": own_id} | rich


def _offered(stored: ConversationInfo) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The open questions that a reply has asked, and the buttons on offer."""
    if stored.state is None or stored.status != "active":
        return [], []
    state = State.model_validate(for_display(stored.state))
    asked = [each for each in state.thread.open_questions() if each.id not in state.unshown]
    labels = buttons.on_offer(state, asked)
    return (
        [{"id": each.id, "text": each.text, "kind": each.kind} for each in asked],
        [{"id": id, "label": label} for id, label in labels.items()],
    )
