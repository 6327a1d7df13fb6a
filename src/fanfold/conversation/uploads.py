"""A message's files: checking them, and finding the question that they answer."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from fanfold.conversation.state.attachments import MAX_ATTACHMENTS, Attachment, Attachments
from fanfold.conversation.state.thread import Question, Thread
from fanfold.engine.errors import SettingsError

_ATTACHMENTS = TypeAdapter(Attachments)


class Upload(NamedTuple):
    """A message's files. `question` is the id of the one that the `files` answer."""

    question: str
    files: Sequence[Attachment]


def checked_attachments(given: Any) -> list[Attachment]:
    """Validate a message's attachments, or raise `SettingsError`."""
    try:
        return _ATTACHMENTS.validate_python(() if given is None else given)
    except ValidationError as error:
        fault = error.errors()[0]
        place = "".join(f"[{each!r:.40}]" for each in fault["loc"])
        raise SettingsError(
            f"attachments{place}: {fault['msg'].removeprefix('Value error, ')}; give a list of up "
            f'to {MAX_ATTACHMENTS}, each like {{"id": "f_1", "mime_type": "image/png"}}'
        ) from None


def asking_for_files(questions: Iterable[Question]) -> list[str]:
    return [each.id for each in questions if each.kind == "attachment"]


def upload_of(thread: Thread, files: Sequence[Attachment], reply_to: str | None) -> Upload | None:
    """Match files to a question.

    Files are for the question that `reply_to` names, or else for the only one that wants any.
    """
    asking = [id for id in asking_for_files(thread.open_questions()) if reply_to in (None, id)]
    return Upload(asking[0], files) if files and len(asking) == 1 else None
