"""Builds a reader from intents and their examples."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from fanfold.intents.encoder import Encoder
from fanfold.intents.matcher import Matcher
from fanfold.intents.reader import Reader
from fanfold.intents.readings import fitted_weights
from fanfold.intents.request import Intent


def teach(encoder: Encoder, intents: Sequence[Intent], unrelated: Sequence[str]) -> Reader:
    """An example of several intents is split by what the other examples teach.

    Each intent then learns from its own part. An example that will not split is kept whole.
    """
    names = [intent.name for intent in intents]

    def reader(taught: Sequence[Intent]) -> Reader:
        return Reader(names, Matcher(encoder, taught, unrelated), fitted_weights())

    owners: defaultdict[str, set[str]] = defaultdict(set)
    for intent in intents:
        for example in intent.examples:
            owners[example].add(intent.name)
    shared = {example: named for example, named in owners.items() if len(named) > 1}
    first = reader(
        [replace(i, examples=tuple(e for e in i.examples if e not in shared)) for i in intents]
    )
    if not shared:
        return first
    parts: dict[tuple[str, str | None], str] = {}
    for example, named in shared.items():
        requests = first.read(example).requests
        if {request.category for request in requests} == named:
            parts |= {(example, request.category): request.text for request in requests}
    return reader(
        [replace(i, examples=tuple(parts.get((e, i.name), e) for e in i.examples)) for i in intents]
    )
