"""Whether a request with words that its intent never uses is for that intent all the same.

"Raise the limit on my card" is near "freeze my card" in meaning, but only by its noun.
"""

import math
from collections.abc import Collection
from dataclasses import replace

from fanfold.conversation.gather.fields import label
from fanfold.conversation.language.text import Span
from fanfold.conversation.reading.profiles import mood_of
from fanfold.conversation.reading.ranking import DOUBTFUL, LIKELY, Ranker, unexplained
from fanfold.intents.request import DetectedRequest

# A logistic regression, rounded. The manual's page on conversations says what it was fitted on.
_WEIGHTS = {
    "bias": -2.1,
    "confidence": 0.5,
    "fit_of_strange_words": 3.0,
    "fit_of_asking_clauses": 2.3,
    "strange_words_asked": -0.5,
    "strange_verb": -0.3,
    "acts": -0.5,
    "inquires_of_an_action": -2.5,
    "few_examples": 0.9,
    "values": 0.6,
}
_PLAIN = 1.0
"""The log-odds from which a request is served though the detector was unsure of it."""
_MANY_STRANGE = 3
_MOST_STRANGE = 4
_ENOUGH_EXAMPLES = 8


def weigh_strange_words(ranker: Ranker, span: Span, request: DetectedRequest) -> DetectedRequest:
    """The request, with a confidence that allows for such words. It blocks if `ranker` does."""
    intent, confidence = request.category or "", request.confidence or 0
    if _is_a_remark(ranker, span, intent):
        return replace(request, confidence=min(confidence, DOUBTFUL))
    if not (strange := ranker.strange_stems(intent, span)) or ranker.asks_otherwise(intent, span):
        return request
    signs = _signs(ranker, span, intent, strange) | {"bias": 1, "confidence": _logit(confidence)}
    odds = sum(weight * signs[name] for name, weight in _WEIGHTS.items())
    if odds < 0 or _has_only_values(ranker, span, intent, strange):
        return replace(request, confidence=min(confidence, DOUBTFUL))
    return replace(request, confidence=max(confidence, LIKELY)) if odds >= _PLAIN else request


def _is_a_remark(ranker: Ranker, span: Span, intent: str) -> bool:
    """Whether words that ask for nothing would act by their values alone.

    Where an approval follows, only an identifier is so little to go on.
    """
    profile, clauses = ranker.profiles.get(intent), ranker.text.clauses_in(span)
    language = ranker.text.language
    if profile is None or not profile.acts:
        return False
    wants = not profile.acts_unasked and all(
        language.has("clauses.wants_it", c.plain) for c in clauses
    )
    if any(each.asks for each in clauses) and not wants:
        return False
    own = _own_words(ranker, span, intent) - language.light_words
    if profile.acts_unasked:
        return not own
    given = [each for each in profile.fields if each.name in ranker.matches(intent, [span])]
    nouns = (language.stems(label(each)) for each in given)
    bare = not unexplained(ranker.text, span, list(ranker.explained(intent, span)), given)
    return (
        bare and bool(given) and all(each.pattern for each in given) and not own.difference(*nouns)
    )


def _own_words(ranker: Ranker, span: Span, intent: str) -> frozenset[str]:
    """The stems, values apart, that the intent is spoken of with."""
    values = [each for match in ranker.matches(intent, [span]).values() for each in match.spans]
    words = ranker.text.words_in(span, values)
    return ranker.text.language.content(words) & ranker.profiles[intent].topic


def _has_only_values(ranker: Ranker, span: Span, intent: str, strange: Collection[str]) -> bool:
    """Whether many words are about something else, and nothing but its values is the intent's."""
    many = len(ranker.matches(intent, [span])) > 1 and len(strange) >= _MANY_STRANGE
    return many and not _own_words(ranker, span, intent)


def _signs(ranker: Ranker, span: Span, intent: str, strange: Collection[str]) -> dict[str, float]:
    text, profile = ranker.text, ranker.profiles[intent]
    clauses = text.clauses_in(span)
    said = [each for each in clauses if each.opener is None]
    asking = [each for each in said if each.asks] or said
    words = text.words_in(span)
    asked = text.words_in(span, rest := [each.span for each in clauses if each not in asking])
    mood = mood_of(text, span)
    return {
        "fit_of_strange_words": ranker.fit(
            intent, " ".join(word for word in words if text.language.stem(word) in strange)
        ),
        "fit_of_asking_clauses": ranker.fit(intent, ranker.wording(span, rest)),
        "strange_words_asked": min(len(text.language.content(asked) & set(strange)), _MOST_STRANGE),
        "inquires_of_an_action": profile.acts and mood == "inquiry" and mood not in profile.moods,
        "strange_verb": ranker.has_strange_verb(intent, span),
        "acts": profile.acts,
        "few_examples": max(1 - profile.example_count / _ENOUGH_EXAMPLES, 0),
        "values": len(ranker.explained(intent, span)),
    }


def _logit(chance: float) -> float:
    chance = min(max(chance, 0.01), 0.995)
    return math.log(chance / (1 - chance))
