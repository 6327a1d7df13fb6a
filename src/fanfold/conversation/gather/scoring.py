"""How well a mention suits a field, judged by the words around it."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as member
from itertools import takewhile
from typing import Any, NamedTuple

from fanfold.abl.program import Field
from fanfold.conversation.gather.fields import kind_of, label, options_of
from fanfold.conversation.gather.mentions import PRONOUN_FIT, Mention
from fanfold.conversation.gather.profile import Role, profile_of
from fanfold.conversation.language.text import Clause, Span, Text, Word

_STORY_WORDS = 7
_REACH = 5
_LONGEST_RUN = 8
_YEAR = re.compile(r"(?:19|20)\d\d")


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The words around a mention, up to a pause or another mention.

    `label` is the stem of the nearest telling word before it, as "order" is in "my order is 1042",
    and `unit` that of the word after it, as in "3 nights". `before` is plain text.
    """

    before: str
    label: str | None
    unit: str | None
    next_word: Word | None
    purpose: str | None


@dataclass(frozen=True, slots=True)
class Expectation:
    """What is known of the fields before the message is read.

    The customer was just `asked` for some, some are `filled`, and the `preferred` win a tie.
    `topic` has the stems of all that is said of such requests, and `subject` those of their
    description. `rivals` are other requests' fields.
    """

    asked: Collection[str] = ()
    filled: Mapping[str, Any] = member(default_factory=dict)
    preferred: Collection[str] = ()
    topic: frozenset[str] = frozenset()
    subject: frozenset[str] = frozenset()
    rivals: Sequence[Field] = ()
    acts_unasked: bool = False
    acts: bool = False
    units: frozenset[str] = frozenset()
    """The stems that name the fields which count something."""


class Candidate(NamedTuple):
    field: Field
    mention: Mention
    score: float


def surroundings(text: Text, span: Span, previous_end: int) -> Surroundings:
    language, words = text.language, text.words
    first, after = text.word_at(span[0]), text.word_at(span[1] - 1) + 1
    before: list[str] = []
    for at in range(first - 1, max(first - _REACH, 0) - 1, -1):
        colon = text.source[words[at].end : words[at + 1].start].strip() == ":"
        if (words[at + 1].after_pause and not colon) or words[at].start < previous_end:
            break
        before.insert(0, words[at].text)
    # The word straight after the mention before is that one's unit, as in "40 copies of 12".
    unit_of_last = (
        previous_end > 0
        and len(before) > 1
        and not text.source[previous_end : words[first - len(before)].start].strip()
    )
    telling = [word for word in before[unit_of_last:][-4:] if word not in language.function_words]
    ahead = [word for word in words[after : after + 2] if not word.after_pause]
    if ahead and ahead[0] is not words[after]:
        ahead = []
    if len(ahead) > 1 and ahead[0].text in ("more", "extra", "of", "x"):
        ahead = ahead[1:]
    unit = ahead[0].text if ahead else None
    if unit in language.function_words and unit != "us":
        unit = None
    if unit and before[-1:] == telling[-1:] != [] and _labels_the_next(text, after):
        unit = None
    return Surroundings(
        " ".join(before),
        language.stem(telling[-1]) if telling else None,
        language.stem(unit) if unit else None,
        ahead[0] if ahead else None,
        _purpose(text, after),
    )


def _labels_the_next(text: Text, at: int) -> bool:
    """Whether the word begins pairs of a name and a number, as "night" in "day 305 night 112"."""
    run = [
        text.words[at],
        *takewhile(lambda word: not word.after_pause, text.words[at + 1 : at + _LONGEST_RUN]),
    ]
    run = list(takewhile(lambda word: word.text not in text.language.function_words, run))
    numbers = [word.text[0].isdecimal() and word.text[-1].isdecimal() for word in run]
    return bool(run) and numbers == [False, True] * (len(run) // 2)


def _purpose(text: Text, at: int) -> str | None:
    """The stem of what the words from `at` say that a value is for: "9874 for the night"."""
    words = takewhile(lambda word: not word.after_pause, text.words[at : at + 3])
    found = text.language.cues("values.purposes").match(plain := " ".join(w.text for w in words))
    return text.language.stem(plain.rpartition(" ")[2]) if found else None


def is_denied(text: Text, around: Surroundings, field: Field) -> bool:
    """Whether the words before a value say that it is not meant, as in "not 3307".

    "I don't want basic" rules an option out, but "I don't want 1042" is about that order.
    """
    words = around.before.split()
    if field.pattern and text.language.has("clauses.refuses", around.before):
        return False
    if text.language.cues("openers.correction", at_end=True).search(around.before):
        return False
    for skipped in range(3):
        if text.language.cues("values.denials", at_end=True).search(" ".join(words)):
            return words[-1] != "no" or (skipped == 0 and len(words) > 1)
        if not words or (len(words[-1]) > 5 and skipped) or words[-1] in ("its", "is", "make"):
            return False
        if words[-1] not in text.language.function_words and not _names_a_thing(text, words):
            return False
        words.pop()
    return False


def score(
    text: Text,
    field: Field,
    mention: Mention,
    around: Surroundings,
    roles: Mapping[str, Role],
    expected: Expectation,
) -> float:
    """Score a mention for a field.

    Above 0, the mention may be the field's value. A point is about what one weak cue adds.
    """
    profile, clause = profile_of(field, text.language), text.clause_at(mention.start)
    if profile.timely and is_unsuitable(text, clause, expected.subject | profile.words):
        return -1
    careful = profile.timely and expected.acts_unasked and roles.get(field.name) != "source"
    careful &= not field.range
    if careful and _is_only_mentioned(text, mention, around, expected, profile.prepositions):
        return -1
    total = (
        mention.fit + 2 * (field.name in expected.asked) + 0.6 * (field.name in expected.preferred)
    )
    total += _by_neighbours(text, field, mention, around, expected)
    total += _by_role(text, field, around, roles, expected)
    if profile.timely and field.temporal != "past" and not clause.asks:
        total += text.language.has("clauses.future", clause.plain)
        total -= text.language.has("clauses.past", clause.plain)
    if clause.story == 1 and roles.get(field.name) == "source" and "target" in roles.values():
        return total + 1.5  # where a thing is now is where it starts from
    if field.pattern and not clause.asks:
        if _is_anothers(text, around, profile.words, expected):
            return total - 4
        if field.name not in expected.asked and _has_a_strange_label(
            text, clause, around, profile.words, expected
        ):
            return total - 4
    if kind_of(field) == "number" and field.name in expected.filled:
        total += 1.5 * (not text.words_in(clause.span, [mention.span]))  # "One zero too many. 10"
    named = around.label in profile.words and field.pattern is not None
    if not (named or field.name in expected.asked):
        total -= clause.story**2 * (1.5 if field.pattern else 6)
    return total - clause.refuses


def _is_only_mentioned(
    text: Text, mention: Mention, around: Surroundings, expected: Expectation, own: Collection[str]
) -> bool:
    """Whether a date is a deadline, or part of a remark that does not say that it suits.

    A field that asks "by when?" has that preposition for its `own`.
    """
    language, clause = text.language, text.clause_at(mention.start)
    absences = language.stems(" ".join(language.entries("clauses.absences")))
    bound = language.cues("values.bounds", at_end=True).search(around.before)
    if bound and bound[0] not in own:
        return True
    after = text.plain_in((mention.end, clause.end))
    if language.cues("clauses.unsuitable").match(after):  # "move it, Friday is no good"
        return True
    if not clause.asks and language.has(
        "values.denials", text.plain_in((clause.start, mention.start))
    ):
        return expected.subject.isdisjoint(absences)
    if any(language.has("clauses.consults", each.plain) for each in text.clauses):
        return True
    if language.has("clauses.deadlines" if clause.asks else "clauses.overdue", clause.plain):
        return True
    rest = language.content(text.words_in(clause.span, [mention.span])) - language.light_words
    return (
        not clause.asks
        and bool(language.cues("clauses.subjects").match(clause.plain))
        and bool(rest - expected.topic)
        and not language.has("clauses.suitable", clause.plain)
        and expected.subject.isdisjoint(absences)
    )


def _is_anothers(
    text: Text, around: Surroundings, own: frozenset[str], expected: Expectation
) -> bool:
    """Whether the value is a sum, or the number of something else: "my member id is 771204"."""
    language = text.language
    if language.cues("values.estimates", at_end=True).search(around.before):
        return True
    if language.has(
        "values.paid_for", f"{around.before} {around.next_word and around.next_word.text}"
    ):
        return True
    if language.cues("values.your", at_end=True).search(around.before) and around.unit:
        return around.unit not in own | expected.subject  # "your 555200 helpline"
    found = language.cues("values.numberings", at_end=True).search(around.before)
    noun = around.before[: found.start()].split()[-1:] if found else []
    return (
        bool(language.content(noun) - own - expected.subject)
        and not language.has("values.any_number", noun[0])
        and not language.has("values.kin", noun[0])
    )


def _has_a_strange_label(
    text: Text, clause: Clause, around: Surroundings, own: frozenset[str], expected: Expectation
) -> bool:
    """Whether a story numbers a thing that the request never speaks of: "they want form 1180"."""
    language = text.language
    *before, noun = around.before.split() or [""]
    return (
        len(clause.plain.split()) >= _STORY_WORDS
        and bool(language.content([noun]) - own - expected.topic - language.light_words)
        and not any(
            language.has(f"values.{cues}", noun) for cues in ("any_number", "kin", "verb_forms")
        )
        and not language.has("values.own", " ".join(before[-2:]))
        and not language.cues("values.before_a_bare_verb", at_end=True).search(" ".join(before))
    )


def is_unsuitable(text: Text, clause: Clause, subject: frozenset[str]) -> bool:
    """Whether the clause rules its dates out, as "I'm away on Friday" does unless being away is
    the `subject` of the request.
    """
    cue = None if clause.asks else text.language.cues("clauses.unsuitable").search(clause.plain)
    meant = [cue[0], *text.language.entries("clauses.absences")] if cue else []
    return bool(meant) and subject.isdisjoint(text.language.stems(" ".join(meant)))


def _names_a_thing(text: Text, words: Sequence[str]) -> bool:
    """Whether the last word follows "not", as a noun does, and no "don't", as a verb does."""
    return (
        len(words) > 1
        and words[-3:-1] != ["do", "not"]
        and (words[-2] in ("not", "of", "than") or words[-2] in text.language.determiners)
    )


def _by_neighbours(
    text: Text, field: Field, mention: Mention, around: Surroundings, expected: Expectation
) -> float:
    language, profile = text.language, profile_of(field, text.language)
    own_label, own_unit = around.label in profile.words, around.unit in profile.words
    counts, last = kind_of(field) == "number", around.before.rpartition(" ")[2]
    own_label |= counts and around.label in profile.verbs
    measured = text.plain_in(mention.span).rpartition(" ")[2].lstrip("0123456789")
    if profile.measures & {around.unit, language.stem(language.spellings.get(measured, measured))}:
        return 3 + 1.5 * own_label
    own_unit |= counts and around.purpose in language.stems(label(field))
    total = (1.5 if counts else 2) * own_label + 2 * own_unit + 0.7 * (last in profile.prepositions)
    if not counts and not (field.pattern and str(mention.value).isdecimal()):
        # An option that is also a common word, such as "may", needs a sign that it is a noun.
        noun = last in language.determiners or last in ("to", "for", "in", "of", "on", "about")
        alone = around.next_word is None
        if mention.fit >= 0:  # in "a small flat", the option describes something else
            foreign = around.unit is not None and not own_unit and around.unit not in expected.topic
            total += around.unit in expected.subject and not own_unit  # "the April statement"
            return total - 0.6 * (
                foreign and bool(options_of(field)) and not profile.timely and not own_label
            )
        verb = around.next_word and language.cues("clauses.subjects").fullmatch(
            around.next_word.text
        )
        return (
            total + (1.5 if noun or alone else -3 if verb else 0) + (around.unit in expected.topic)
        )
    if counts and not own_unit and around.purpose in expected.units:
        total -= 4
    if mention.fit == PRONOUN_FIT and around.label and not (own_label or own_unit or around.unit):
        total -= 2 * (around.label == language.stem(last) and around.label not in expected.topic)
    if mention.money:
        total += (
            2 if "money" in profile.kinds else -4 if field.type == "integer" or not counts else 0.5
        )
    elif around.unit is not None and not own_unit:
        total += _by_foreign_unit(text, field, around, expected)
    numbers_it = not (own_unit or (counts and last == "for"))  # "room 4", but not "a room for 4"
    if around.label in language.labels and numbers_it and not own_label:
        total -= 1 if around.label in expected.topic and not counts else 3.5 if counts else 6
    if _YEAR.fullmatch(text.source[mention.start : mention.end]) and "year" not in profile.words:
        dated = language.has("clauses.past", text.clause_at(mention.start).plain)
        total -= (8 if dated else 5) * language.has("values.before_a_year", last)
        total -= 2.5 * language.has("values.maybe_before_a_year", last)
    if counts:
        total += 0.7 * ("people" in profile.kinds and last == "for")
        if language.cues("values.before_a_time").fullmatch(last) and not (
            own_unit or (last in profile.prepositions and "time" not in profile.kinds)
        ):
            total += 1 if "time" in profile.kinds else 0 if "money" in profile.kinds else -3
        written = text.source[mention.start : mention.end]
        rivals = (each.pattern.extract(written) for each in expected.rivals if each.pattern)
        round_sum = "money" in profile.kinds and mention.value % 50 == 0
        total -= 1.2 * (not mention.money and not round_sum and written in rivals)
        total += 0.7 * (
            "money" in profile.kinds and around.label in expected.subject and not own_label
        )
        before = expected.filled.get(field.name)
        if (
            isinstance(before, int | float) and before > 0 and mention.value > 0
        ):  # a new value is like the old
            total += 0.4 - 0.4 * min(abs(math.log10(mention.value / before)), 2)
    return total


def _by_foreign_unit(
    text: Text, field: Field, around: Surroundings, expected: Expectation
) -> float:
    """What it says that the next word is none of the field's own."""
    word = around.next_word
    assert word is not None
    if around.unit in text.language.units or (around.unit in expected.units and not field.pattern):
        return -4
    if kind_of(field) == "number":
        # "How many?" names nothing that it counts, so any noun may be that.
        unnamed = not profile_of(field, text.language).kinds and around.unit in expected.topic
        return 1 if unnamed else -1 if word.text.endswith("s") else 0
    following = text.words[text.word_at(word.start) + 1 : text.word_at(word.start) + 3]
    street = any(text.language.stem(each.text) in text.language.units for each in following)
    capital = text.source[word.start].isupper() and not text.source.isupper()
    return 0 if around.unit in expected.topic else -0.5 - 1.5 * capital - 1.5 * street


def _by_role(
    text: Text, field: Field, around: Surroundings, roles: Mapping[str, Role], expected: Expectation
) -> float:
    language, own = text.language, roles.get(field.name)
    paired = own is not None and len(set(roles.values())) > 1
    role = _role_of(text, around, places=not profile_of(field, language).timely, verbs=paired)
    if own is None and any(language.has("values.changes", word) for word in expected.subject):
        own = "target"  # "from basic to plus": what a change goes to is the one that is meant
    if own is None or role is None:
        return 0
    return 1.5 if role == own else -4 if paired else -1.5


def _role_of(text: Text, around: Surroundings, *, places: bool, verbs: bool) -> Role | None:
    language, words = text.language, around.before.split()
    while words and words[-1] in language.determiners:
        words.pop()
    before = " ".join(words)
    roles: tuple[Role, Role] = ("source", "target")
    # In "change the departure to Ely", it is the noun that tells.
    if changed := re.search(rf"{language.cues('values.changes').pattern} (.+) to$", before):
        named = [
            role
            for role in roles
            if language.has(f"roles.{role}_fields", changed[changed.re.groups])
        ]
        if len(named) == 1:
            return named[0]
    for role in reversed(roles):
        if language.cues(f"roles.{role}_before", at_end=True).search(before):
            return role
    ahead = around.next_word.text if around.next_word else ""
    if verbs and language.has("values.replaces", f"{before} {ahead}"):
        return "target"
    lists = ["verbs", "place_verbs"][: 1 + places] if verbs else []
    found = [
        (match.start(), role)
        for role in roles
        for name in lists
        for match in language.cues(f"roles.{role}_{name}").finditer(around.before)
    ]
    return max(found)[1] if found else None
