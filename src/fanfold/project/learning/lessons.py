"""Lessons: the intents that stored conversations show for requests, apart from the detector."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

from fanfold.conversation.language import Language
from fanfold.conversation.language.text import Text
from fanfold.engine.codec import digest
from fanfold.engine.labels import Label, conversation_mark, redacted
from fanfold.engine.sensitive import redactors_by_run
from fanfold.engine.store import Store
from fanfold.engine.traffic import StoredRequest
from fanfold.intents.labelled import wording_of
from fanfold.intents.pieces import plain

Source: TypeAlias = Literal["label", "correction", "pick", "model"]


@dataclass(frozen=True)
class Lesson:
    """Somebody's word that `text`, whose sensitive values are hidden, asks for `intents`.

    `ref` is its conversation's mark, a dash, and a digest of who said so and what. One that
    `needs_label` is an anonymous visitor's.
    """

    text: str
    intents: tuple[str, ...]
    source: Source
    conversation: str
    ref: str
    at: float
    needs_label: bool = False


class _Exchange(NamedTuple):
    """A customer's message, and their next one."""

    message: str
    after: str


async def read_lessons(
    store: Store, entry: str, language: Language, *, since: float, whole: Collection[str]
) -> list[Lesson]:
    """Read the lessons from `since` on, and all those of the conversations `whole`, oldest first.

    None contradicts an operator's label. `entry` names the agent that gets every message.
    """
    requests: defaultdict[str, list[StoredRequest]] = defaultdict(list)
    async for batch in store.requests(since=0.0 if whole else since):
        for each in batch:
            if each.at >= since or each.conversation in whole:
                requests[each.conversation].append(each)
    labels: defaultdict[str, list[Label]] = defaultdict(list)
    latest: dict[str, set[str]] = {}
    for label in await store.labels():
        labels[label.conversation].append(label)
        latest[wording_of(label.text)] = set(label.intents)
    telling = {id for id, own in requests.items() if any(_source(each, entry) for each in own)}
    lessons = list[Lesson]()
    for id in sorted(telling | labels.keys()):
        lessons += await _of_conversation(store, id, requests[id], labels[id], entry, language)
    standing = (
        each
        for each in lessons
        if latest.get(wording_of(each.text), set(each.intents)) == set(each.intents)
        if each.at >= since or each.conversation in whole
    )
    return sorted(standing, key=lambda each: (each.at, each.ref))


async def _of_conversation(
    store: Store,
    id: str,
    requests: Sequence[StoredRequest],
    labels: Sequence[Label],
    entry: str,
    language: Language,
) -> list[Lesson]:
    if (info := await store.conversation(id)) is None:
        return []
    mark, sensitive = conversation_mark(info.key, info.opened), await store.sensitive_in(id)
    redactor = redactors_by_run(sensitive)
    said = [
        (each.run, redactor(each.run)(json.loads(each.text)))
        for each in await store.messages(id)
        if each.role == "user"
    ]
    exchanges = {
        run: _Exchange(text, after) for (run, text), (_, after) in pairwise([*said, ("", "")])
    }
    by_run: defaultdict[str, list[StoredRequest]] = defaultdict(list)
    for request in requests:
        by_run[request.run].append(request)

    def ref(giver: str, intents: Sequence[str]) -> str:
        return f"{mark}-{digest([giver, sorted(intents)])[:8]}"

    labels = [redacted(label, sensitive) for label in labels]
    lessons = [
        Lesson(each.text, each.intents, "label", id, ref(each.id, each.intents), each.at)
        for each in labels
    ]
    for run in by_run.keys() & exchanges.keys():
        for text, own in _placed(by_run[run], exchanges[run], entry, language):
            first = min(own, key=lambda each: each.key)
            intents = tuple(sorted({each.intent for each in own if each.intent}))
            source = _source(first, entry)
            if source and not any(_overrules(label, text, intents) for label in labels):
                needs_label = first.anonymous and any(each.placed_by != "model" for each in own)
                known = ref(first.key, intents)
                lessons.append(Lesson(text, intents, source, id, known, first.at, needs_label))
    return lessons


def _source(request: StoredRequest, entry: str) -> Source | None:
    """Who placed it, unless that was the detector or a rule, or the customer did not accept it."""
    stands = request.status not in ("cancelled", "dropped")
    match request.placed_by:
        case _ if request.unhelpful:
            return None
        case "correction" if request.missed and request.intent:
            return "correction"
        case "pick" if stands and request.intent:
            return "pick"
        case "model" if request.intent:
            return "model" if stands else None
        case "model" if request.target is None and request.agent == entry:
            return "model"  # it found no intent. A specialist's model knows only its own
    return None


def _placed(
    requests: Sequence[StoredRequest], exchange: _Exchange, entry: str, language: Language
) -> Iterator[tuple[str, list[StoredRequest]]]:
    """A turn's requests by the customer's words for them, where all that share those words teach.

    A model may have put them in its own words. Then only the whole message is the customer's.
    """
    message = plain(exchange.message)
    quoted = all(plain(each.text) in message for each in requests)
    by_words: defaultdict[str, list[StoredRequest]] = defaultdict(list)
    for request in requests:
        by_words[request.text if quoted else exchange.message].append(request)
    objects = _objects(Text(exchange.after, language))
    for text, own in by_words.items():
        sources = [_source(each, entry) for each in own]
        if all(sources) and not (objects and "model" in sources):
            yield text, own


def _objects(reply: Text) -> bool:
    """Whether a message may say that the one before was misunderstood."""
    if reply.is_long or not reply.clauses:
        return False
    words, first = reply.plain_in(reply.whole), reply.clauses[0]
    declines = first.opener == "no" and not reply.language.has("clauses.thanks", words)
    corrects = first.opener == "correction" or reply.language.has("values.restatements", words)
    return declines or corrects or first.refuses


def _overrules(label: Label, text: str, intents: Sequence[str]) -> bool:
    """Whether it gives some of these words another intent, or none."""
    agrees = set(label.intents) <= set(intents) and bool(label.intents) == bool(intents)
    return not agrees and plain(label.text) in plain(text)
