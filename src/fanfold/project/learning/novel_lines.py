"""The learned lines that a turn is to take at their word.

A turn doubts words that an intent's first examples never use, and learned lines come last.
"""

from collections import defaultdict
from collections.abc import Sequence

from fanfold.abl.program import Agent, Program
from fanfold.conversation.language import language_of
from fanfold.conversation.routing.catalog import local_intents
from fanfold.intents.cases import Case
from fanfold.intents.pieces import plain


def novel_lines(agent: Agent, program: Program, examples: Sequence[Case]) -> list[Case]:
    """Select the learned lines with a word that the team's own lines for their intent lack.

    Any other, such as a bare "order 0000", is doubted for a better reason, if it is.
    """
    if not (learned := [case for case in examples if case.learned]):
        return []
    language = language_of((agent.language or "en")[:2].lower())
    own = [case for case in examples if not case.learned]
    written = {plain(case.text) for case in own}
    known: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
    for intent in local_intents(agent, program, own):
        known[intent.name] = language.stems(" ".join((intent.description, *intent.examples)))
    return [
        case
        for case in learned
        if case.intents and (words := plain(case.text)) not in written
        if (language.content(words.split()) - language.light_words).difference(
            *(known[name] for name in case.intents)
        )
    ]
