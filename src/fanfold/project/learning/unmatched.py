"""Stored requests that went to no intent, on which a new line's reach is tried."""

from collections.abc import Collection
from dataclasses import dataclass

from fanfold.conversation.services import Services
from fanfold.intents.labelled import has_words, wording_of
from fanfold.intents.windows import LONG

_MOST_OF_A_KIND = 300


@dataclass(frozen=True)
class UnmatchedRequests:
    """The latest wordings that help articles `answered`, and those that were `missed`."""

    answered: list[str]
    missed: list[str]


async def read_unmatched(services: Services, taught: Collection[str]) -> UnmatchedRequests:
    """`taught` are the texts that somebody has given an intent, which are left out."""
    seen, found = set(map(wording_of, taught)), UnmatchedRequests([], [])
    async for batch in services.store.requests():
        for each in batch:
            if each.target in services.libraries and each.status == "answered":
                kind = found.missed if each.unhelpful else found.answered
            elif each.missed:
                kind = found.missed
            else:
                continue
            if len(kind) < _MOST_OF_A_KIND and len(each.text) <= LONG:
                wording = wording_of(each.text)
                if has_words(wording) and wording not in seen:
                    seen.add(wording)
                    kind.append(each.text)
    return found
