"""Telling a request from the background story that comes with it."""

from dataclasses import replace

from fanfold.conversation.language.text import Clause, Text
from fanfold.conversation.reading.candidates import CERTAIN, TERSE, Placed, second_look
from fanfold.conversation.reading.profiles import mood_of
from fanfold.conversation.reading.ranking import DOUBTFUL, LIKELY, Ranker

_PLAIN_STATEMENT = 0.92
"""The confidence from which a statement beside a request is one too."""


def without_story(ranker: Ranker, placed: list[Placed], *, alone: bool) -> list[Placed]:
    """Give the words that only tell the story behind a request to that request."""
    text = ranker.text
    asking = [
        at
        for at, (span, _) in enumerate(placed)
        if any(clause.asks for clause in text.clauses_in(span))
    ]
    if placed and not asking:  # the statement that best fits an intent is the request
        best = max(range(len(placed)), key=lambda at: placed[at][1].confidence or 0)
        asking = [best] if (placed[best][1].confidence or 0) >= _PLAIN_STATEMENT else []
    placed = list(placed)
    for at in reversed(range(len(placed))):
        others = [other for other in asking if other != at]
        host = min(others, key=lambda other: (other < at, abs(other - at)), default=None)
        if host is None or not _is_story(ranker, placed[at], placed[host], before=at < host):
            continue
        (start, end), request = placed[host]
        if abs(host - at) == 1:
            span = min(start, placed[at][0][0]), max(end, placed[at][0][1])
            request = replace(request, text=text.source[span[0] : span[1]])
            if request.category is None or (request.confidence or 0) < LIKELY:
                request = second_look(ranker, span, request, (), ())
            placed[host] = span, request
        del placed[at]
        asking = [other - (other > at) for other in others]
    firm = [each for each in placed if _asks_or_fits(text, each)]
    return firm if firm or not alone else placed


def _is_story(ranker: Ranker, part: Placed, host: Placed, *, before: bool) -> bool:
    """Whether `part` is only background to `host`. `before` says that it comes first."""
    text, language = ranker.text, ranker.text.language
    (span, request), (host_span, asked) = part, host
    clauses = [clause for clause in text.clauses_in(span) if clause.opener is None]
    theirs = [clause for clause in text.clauses_in(host_span) if clause.opener is None]
    if not clauses or not theirs:
        return not clauses
    asking = [each for each in theirs if each.asks] or theirs
    if all(language.has("values.exclusions", c.plain) and not c.is_question for c in clauses):
        return True
    if request.category and language.has("values.conditions", clauses[0].plain.partition(" ")[0]):
        return False  # "if it has not shipped" is to be found out
    refers = before and any(language.has("values.pronouns", each.plain) for each in asking)
    added = (asking if before else clauses)[0].adds or any(
        language.has("values.additions", each.plain) for each in clauses
    )
    confidence = request.confidence or 0
    if any(clause.asks for clause in clauses):
        lent = (
            ranker.matches(asked.category or "", [span]).keys()
            - ranker.matches(asked.category or "", [host_span]).keys()
        )
        return confidence < LIKELY and refers and not added and len(lent) > 1
    if any(clause.refuses for clause in clauses) or (
        all(clause.story == 1 for clause in clauses if not clause.fragment)
        and not clauses[0].fragment
    ):
        return True
    if request.category is None:
        return (
            not added
            and asked.category is not None
            and not language.has("clauses.troubles", text.plain_in(span))
        )
    tells = any(not clause.fragment and len(clause.plain.split()) > TERSE for clause in clauses)
    if added or not tells or _is_an_item_asked_for(text, clauses[0]):
        return confidence < DOUBTFUL and tells
    profile = ranker.profiles.get(request.category)
    if profile is None or _names_its_own(ranker, part, host):
        return False
    # What acts is asked for outright, and so is what no example only states.
    untaught = profile.example_count > 0 and "statement" not in profile.moods
    states = mood_of(text, span) == "statement"
    unlikely = (profile.acts and (states or any(c.asks for c in theirs))) or (untaught and states)
    return (
        (unlikely and not language.has("clauses.troubles", text.plain_in(span)))
        or confidence < _PLAIN_STATEMENT
        or (refers and confidence < CERTAIN)
    )


def _is_an_item_asked_for(text: Text, clause: Clause) -> bool:
    """Whether it stands amid a list of things: "I need the hours, the price, and my bill"."""
    sentence = [each for each in text.clauses if each.sentence == clause.sentence]
    at = sentence.index(clause)
    return (
        any(each.asks for each in sentence[:at])
        and any(each.joiner == "and" for each in sentence[at + 1 :])
        and clause.plain.partition(" ")[0] in text.language.determiners
        and not any(
            text.language.has(f"clauses.{cues}", clause.plain) for cues in ("finite", "past")
        )
    )


def _names_its_own(ranker: Ranker, part: Placed, host: Placed) -> bool:
    """Whether it has an identifier beside the host's own, or one that the host has no use for."""
    own, theirs = (ranker.matches(each.category or "", [span]) for span, each in (part, host))
    named = {
        f.name for f in ranker.profiles[part[1].category or ""].fields if f.pattern
    } & own.keys()
    if named & theirs.keys():
        return True
    hosts = ranker.profiles.get(host[1].category or "")
    return (
        bool(named)
        and hosts is not None
        and not any(field.pattern for field in hosts.fields)
        and (part[1].confidence or 0) >= _PLAIN_STATEMENT
        and not ranker.text.language.has("clauses.past", ranker.text.plain_in(part[0]))
    )


def _asks_or_fits(text: Text, part: Placed) -> bool:
    """Whether a part has content, and is more than a statement that weakly fits an intent."""
    clauses = [clause for clause in text.clauses_in(part[0]) if clause.opener is None]
    weak = part[1].category is not None and (part[1].confidence or 0) < DOUBTFUL
    return bool(clauses) and (not weak or any(clause.asks or clause.adds for clause in clauses))
