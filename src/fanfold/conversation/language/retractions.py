"""Words that take back what their own message has said: "Friday. Actually, never mind"."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from fanfold.conversation.language.text import Clause, Text


def retraction(text: Text, clauses: Sequence[Clause]) -> list[Clause]:
    """The last run of openers that calls off what was said before it, or that ends in doubt."""
    language = text.language
    for at in reversed(range(1, len(clauses))):
        if clauses[at].opener is None or clauses[at - 1].opener not in (None, "yes", "weak_yes"):
            continue
        if language.has("clauses.suppositions", clauses[at - 1].plain):
            continue
        run = list(takewhile(lambda each: each.opener not in (None, "yes"), clauses[at:]))
        after = clauses[at + len(run) :]
        if after and not text.words[text.word_at(after[0].start)].after_pause:
            continue  # "never mind the invoice" says what it calls off
        if any(
            each.opener == "cancel"
            and (
                before.opener in ("no", "correction")
                or language.has("clauses.retractions", each.plain)
            )
            for before, each in pairwise([clauses[at - 1], *run])
        ):
            return run
        doubts = [each for each in run if each.opener in ("no", "correction")]
        if not after and doubts and _hesitates(text, doubts):
            return run
    return []


def _hesitates(text: Text, doubts: Sequence[Clause]) -> bool:
    """ "No, wait" and "actually, no" do. A "no" by itself may be an answer, or ask for a yes."""
    said = [each for each in doubts if text.language.has("clauses.hesitations", each.plain)]
    return bool(said) and any(each.opener == "correction" for each in doubts)
