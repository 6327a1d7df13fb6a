"""A lesson's words as they may be written to a file that outlives their conversation."""

import re

from fanfold.engine.errors import FanfoldError
from fanfold.engine.redaction import Redactor
from fanfold.engine.store import Store
from fanfold.intents.masking import without_names
from fanfold.project.folder import Folder
from fanfold.project.learning.lessons import Lesson
from fanfold.project.private_data import find_private
from fanfold.project.stored_conversation import read_conversation

_IDENTIFIER = re.compile(r"\d(?:[ ./-]?\d){4,}|[\w-]*\d{3}[\w-]*")


async def masked(lesson: Lesson, store: Store, folder: Folder, public: set[str]) -> str | None:
    """Mask a lesson's private data, or return None if its conversation has just been erased.

    The digits of what may be an order's number or a date become zeros. The detector ignores them.
    """
    try:
        conversation = await read_conversation(store, lesson.conversation)
    except FanfoldError:
        if await store.conversation(lesson.conversation) is None:
            return None
        raise
    also = [lesson.text, *conversation.messages]
    private = find_private(conversation, folder.program, public, also)
    values = private.values | private.phrases
    # Some of a value may be hidden already, as when a phone number holds a sensitive number.
    values |= set(map(Redactor(conversation.sensitive | conversation.guesses), values))
    text = Redactor(values)(without_names(lesson.text))
    return " ".join(_IDENTIFIER.sub(lambda found: re.sub(r"\d", "0", found[0]), text).split())
