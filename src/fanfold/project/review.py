"""The requests that an operator should label, grouped by likeness and commonest first."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, TypeAlias

from fanfold.conversation.services import Services
from fanfold.engine.labels import Label
from fanfold.engine.threads import in_thread, stop_if_abandoned
from fanfold.engine.traffic import StoredRequest
from fanfold.intents.cases import Case
from fanfold.intents.labelled import has_words, wording_of
from fanfold.project.labelling import group_texts, intent_choices, list_labels, uses_detector

MOST_REQUESTS = 10_000
MOST_WORDINGS = 300
GROUPS_A_PAGE = 25
_WORDINGS_A_GROUP = 12
_LIKELY = 5
_COMPARED_CHARS = 160
_LONG = 500

Reason: TypeAlias = Literal["unplaced", "unsure", "picked", "unhelpful"]


@dataclass(frozen=True)
class Wording:
    """Requests that one label covers. `text`, `conversation` and `run` are the latest one's, and
    `taken_for` names the intents that any of them was given.
    """

    text: str
    count: int
    conversation: str
    run: str
    reasons: list[Reason]
    taken_for: list[str]


@dataclass(frozen=True)
class Group:
    wordings: list[Wording]
    likely: list[str]


@dataclass(frozen=True)
class Choice:
    name: str
    description: str


@dataclass(frozen=True)
class Review:
    """A page of requests to label.

    `requests` counts those that want a label, on all pages. If it is `limited`, older or rarer ones
    are left out. Without `uses_detector`, a label changes no turn.
    """

    groups: list[Group]
    next: int | None
    requests: int
    limited: bool
    intents: list[Choice]
    uses_detector: bool


async def make_review(services: Services, examples: Sequence[Case], offset: int = 0) -> Review:
    """A page of groups, from the one at `offset`."""
    choices, requests = intent_choices(services), list[StoredRequest]()
    async for batch in services.store.requests(kind="doubtful"):
        requests += batch
        if len(requests) > MOST_REQUESTS:
            break
    labels = [each for each in await list_labels(services) if choices.keys() >= {*each.intents}]
    alike = await in_thread(partial(_unlabelled, requests[:MOST_REQUESTS], labels, examples))
    groups = await _grouped(services, alike[:MOST_WORDINGS])
    end = offset + GROUPS_A_PAGE
    return Review(
        groups=await in_thread(lambda: [_group(services, choices, g) for g in groups[offset:end]]),
        next=end if end < len(groups) else None,
        requests=sum(map(len, alike)),
        limited=len(requests) > MOST_REQUESTS or len(alike) > MOST_WORDINGS,
        intents=[Choice(*each) for each in choices.items()],
        uses_detector=uses_detector(services),
    )


def _unlabelled(
    requests: Iterable[StoredRequest], labels: Iterable[Label], examples: Iterable[Case]
) -> list[list[StoredRequest]]:
    """The requests of each wording, the commonest first.

    One that was marked unhelpful after its wording was labelled is kept, as the label may be wrong.
    """

    @cache
    def key(text: str) -> str:
        stop_if_abandoned()
        return wording_of(text) if len(text) <= _LONG else text.strip()

    taught = {key(case.text): -math.inf for case in examples if case.intents}
    taught |= {key(label.text): label.at for label in labels}
    alike: dict[str, list[StoredRequest]] = {}
    for request in requests:
        wording = key(request.text)
        if has_words(wording) and (
            wording not in taught or (request.unhelpful and request.at > taught[wording])
        ):
            alike.setdefault(wording, []).append(request)
    return sorted(alike.values(), key=len, reverse=True)


async def _grouped(
    services: Services, alike: Sequence[list[StoredRequest]]
) -> list[list[list[StoredRequest]]]:
    """A group with more wordings than can be checked at a glance is cut into several."""
    found = await group_texts(services, [each[0].text[:_COMPARED_CHARS] for each in alike])
    groups = [
        [alike[index] for index in sorted(indexes)[at : at + _WORDINGS_A_GROUP]]
        for indexes in found
        for at in range(0, len(indexes), _WORDINGS_A_GROUP)
    ]
    return sorted(groups, key=lambda group: sum(map(len, group)), reverse=True)


def _group(
    services: Services, choices: Mapping[str, str], alike: Sequence[list[StoredRequest]]
) -> Group:
    """What customers or a model took the requests for comes first, then the detector's ranking."""
    requests = [request for each in alike for request in each]
    told = Counter(r.intent for r in requests if r.placed_by != "local" and not r.unhelpful)
    names = [name for name, _ in told.most_common()]
    detector = services.detectors.get(requests[0].agent or services.entry)
    if detector is not None and uses_detector(services):
        names += detector.rank(requests[0].text[:_COMPARED_CHARS]).scores
    likely = [name for name in dict.fromkeys([*names, *choices]) if name and name in choices]
    return Group(list(map(_wording, alike)), likely[:_LIKELY])


def _wording(requests: Sequence[StoredRequest]) -> Wording:
    latest = requests[0]
    reasons = list(dict.fromkeys(map(_reason, requests)))
    taken_for = list(dict.fromkeys(each.intent for each in requests if each.intent))
    return Wording(latest.text, len(requests), latest.conversation, latest.run, reasons, taken_for)


def _reason(request: StoredRequest) -> Reason:
    if request.unhelpful:
        return "unhelpful"
    if request.missed:
        return "unplaced"
    return "picked" if request.placed_by == "pick" else "unsure"
