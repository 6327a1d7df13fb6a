"""What a message says of work that did not finish: try it again, or leave it."""

from fanfold.conversation.language import Language
from fanfold.conversation.language.text import Clause, Text, yes_or_no


def wants_retry(
    message: str, request: str, verb: str, language: Language, *, offered: bool, corrects: bool
) -> bool | None:
    """Whether the message asks to retry or to stop.

    None if it says neither, or both. `request` led to the work, and `verb` is what that does.

    A yes agrees only where a retry was `offered`. Beside a value that it `corrects`, a "no"
    denies the old value alone.
    """
    text = Text(message, language)
    clauses = [each for each in text.clauses if each.opener != "filler"]
    # "Cancel it" may be the request itself, if the call that failed was to cancel something.
    echoes = [c for c in clauses if c.opener == "cancel" and c.plain.split()[0] == verb]
    if echoes and all(each in echoes or each.opener == "yes" for each in clauses):
        return True if offered and len(clauses) > len(echoes) else None
    stops = any(
        each.refuses or each.opener == "cancel" or (each.opener == "no" and not corrects)
        for each in clauses
    )
    bare_no = all(each.opener == "no" for each in clauses)
    repeats = not bare_no and _wording(text) == _wording(Text(request, language))
    if stops:
        return None if repeats or _has_retry_words(text) else False
    if corrects:
        return None if any(each.is_question or _hesitates(text, each) for each in clauses) else True
    if (agrees := yes_or_no(message, language)) and not any(each.is_question for each in clauses):
        return True if offered else None
    return True if (repeats and agrees is None) or asks_to_retry(text) else None


def asks_to_retry(text: Text) -> bool:
    """Whether it says "try again", and nothing else of weight."""
    retries = text.language.cues("clauses.retries")
    return _has_retry_words(text) and all(
        each.opener in ("yes", "weak_yes", "filler") or retries.fullmatch(each.plain)
        for each in text.clauses
    )


def says_something(message: str, language: Language) -> bool:
    """Whether it is more than a yes, a no or a courtesy."""
    return any(each.opener is None for each in Text(message, language).clauses)


def _hesitates(text: Text, clause: Clause) -> bool:
    return clause.opener == "correction" and text.language.has("clauses.hesitations", clause.plain)


def _has_retry_words(text: Text) -> bool:
    return any(text.language.cues("clauses.retries").fullmatch(c.plain) for c in text.clauses)


def _wording(text: Text) -> list[str]:
    said = " ".join(each.plain for each in text.clauses if each.opener != "filler")
    for cues in ("clauses.please", "clauses.once_more"):
        said = text.language.cues(cues).sub("", said)
    return said.split()
