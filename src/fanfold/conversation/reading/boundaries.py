"""Correcting where requests begin and end: splitting, joining and clipping them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.language.text import Clause, Span, Text, gaps
from fanfold.conversation.reading.candidates import CERTAIN, TERSE, Placed, second_look
from fanfold.conversation.reading.ranking import DOUBTFUL, FAINT, FIRM, LIKELY, Ranker, unexplained
from fanfold.intents.request import DetectedRequest

_MOST_CLAUSES = 8
_UNDOUBTED = 0.95


def split_request(ranker: Ranker, span: Span, request: DetectedRequest) -> list[Placed]:
    """Part from a request a clause that it has swallowed: one for another intent, or for none."""
    text, profile = ranker.text, ranker.profiles.get(request.category or "")
    clauses = [each for each in text.clauses_in(span) if each.opener is None and not each.refuses]
    if profile is None or len(clauses) < 2:
        return [(span, request)]
    matched = [
        s for match in ranker.matches(request.category or "", [span]).values() for s in match.spans
    ]
    terse = all(len(clause.plain.split()) <= TERSE for clause in clauses)
    for at, clause in enumerate(clauses[:_MOST_CLAUSES]):
        given = ranker.matches(request.category or "", [clause.span])
        # "Refund" is a word of the field `refund_method`, but "refund 1002" gives no method.
        fields = [field for field in profile.fields if field.name in given] if terse else ()
        rest = unexplained(text, clause.span, matched, fields or profile.fields)
        stands = terse or (clause.asks and not clause.fragment) or _is_a_heading(text, clauses, at)
        valued = any(clause.start <= start < clause.end for start, _ in matched)
        if at and clause is clauses[-1] and _is_for_another(ranker, clause, span, request):
            parts = [(span[0], clause.start), (clause.start, span[1])]
            return [(part, replace(request, text=_trimmed(text, part))) for part in parts]
        # In "cancel it, and do you sell gift cards?", "cards" is no value.
        aside = profile.acts and text.asks_for_a_fact(clause) and bool(rest - profile.topic)
        valued &= not aside or any(field.pattern for field in profile.fields if field.name in given)
        named = (terse or clause.is_question) and not valued and _names_a_thing(ranker, clause)
        more = named or _asks_more(ranker, clause, request)
        if (
            not stands
            or (rest & profile.topic and not valued and not more)
            or not (rest or text.language.has("values.questions", clause.plain))
        ):
            continue
        following = takewhile(
            lambda c: (
                c.fragment
                and not (terse and text.words_in(c.span, matched) not in ([], [c.joiner]))
            ),
            clauses[at + 1 :],
        )
        last = max(each.end for each in (clause, *following))
        if (at and last < clauses[-1].end) or (not at and last >= clauses[-1].end):
            continue
        own, other = (
            ((clause.start, span[1]), (span[0], clause.start))
            if at
            else ((span[0], last), (last, span[1]))
        )
        judged, stays = ranker.judge(own), ranker.judge(other)
        is_plainly_another = judged.confidence >= (
            LIKELY if (judged.evidence and not valued) or (terse and clause.is_question) else FIRM
        ) or (clause.adds and stays.intent == request.category)
        if (
            (stays.intent != request.category or stays.confidence < LIKELY)
            and not (terse and is_plainly_another and stays.confidence >= FAINT)
        ) or (judged.intent == request.category and judged.confidence >= FAINT):
            continue
        known = judged.confidence >= (
            FAINT if judged.evidence and not valued else DOUBTFUL if valued or terse else LIKELY
        )
        if known or (rest and not valued and (named or (at and clause.adds))):
            intent, confidence = (judged.intent, judged.confidence) if known else (None, 0.0)
            kept = replace(request, needs=())
            if stays.intent != request.category and stays.confidence >= FIRM and stays.evidence:
                kept = replace(
                    kept,
                    category=stays.intent,
                    confidence=round(stays.confidence, 3),
                    ranking=stays.ranking,
                )
            halves = [
                (other, kept),
                (own, DetectedRequest("", intent, round(confidence, 3), ranking=judged.ranking)),
            ]
            return [
                (part, replace(each, text=_trimmed(text, part)))
                for part, each in sorted(halves, key=lambda p: p[0])
            ]
    return [(span, request)]


def _is_a_heading(text: Text, clauses: Sequence[Clause], at: int) -> bool:
    """Whether it opens the words with no subject, and another request is added to it."""
    first, second, *_ = clauses
    stated = text.language.cues("clauses.subjects").match(first.plain)
    return at == 0 and not stated and second.adds and second.asks and not second.fragment


def _asks_more(ranker: Ranker, clause: Clause, request: DetectedRequest) -> bool:
    """Whether the clause adds a question with words that the request's intent never uses."""
    return clause.adds and bool(ranker.strange_stems(request.category or "", clause.span))


def _names_a_thing(ranker: Ranker, clause: Clause) -> bool:
    """Whether it has an identifier, of whichever intent."""
    named = (each for field in ranker.rivals for each in ranker.mentions.of(field))
    return any(clause.start <= each.start < clause.end for each in named)


def _is_for_another(ranker: Ranker, clause: Clause, span: Span, request: DetectedRequest) -> bool:
    """Whether the clause asks the same for a thing that it does not name: "and my other order"."""
    intent, language = request.category or "", ranker.text.language
    before = ranker.matches(intent, [(span[0], clause.start)])
    others = re.search(rf"{language.cues('values.others').pattern} (\w+)$", clause.plain)
    if others is None or not clause.adds or ranker.matches(intent, [clause.span]):
        return False
    fields = [f for f in ranker.profiles[intent].fields if f.pattern and f.name in before]
    nouns = {word for field in fields for word in profile_of(field, language).words}
    noun = others[others.re.groups]
    bare = not unexplained(ranker.text, clause.span, (), fields)
    return (
        bool(fields)
        and (language.stem(noun) in nouns or language.has("values.one", noun))
        and (clause.fragment or bare or ranker.judge(clause.span).intent == intent)
    )


def keep_lists_whole(ranker: Ranker, placed: list[Placed]) -> list[Placed]:
    """Move a cut that fell inside a list to its end, as in "track 1 and 2, cancel 3"."""
    text, placed = ranker.text, list(placed)
    for at in range(1, len(placed)):
        (first, earlier), (second, later) = placed[at - 1 : at + 1]
        clauses = text.clauses_in(second)
        items = list(takewhile(partial(_is_an_item, ranker, earlier), clauses))
        if not items or len(items) == len(clauses):
            continue
        cut = clauses[len(items)].start
        if clauses[len(items)].is_question and text.language.has(
            "values.pronouns", clauses[len(items)].plain
        ):
            continue  # "and 2, can I return it?"
        spans = (first[0], items[-1].end), (cut, second[1])
        placed[at - 1 : at + 1] = [
            (span, replace(request, text=_trimmed(text, span)))
            for span, request in zip(spans, (earlier, later), strict=True)
        ]
    return placed


def _is_an_item(ranker: Ranker, request: DetectedRequest, clause: Clause) -> bool:
    """Whether the clause goes on from the one before, with only a value for the request."""
    matches = ranker.matches(request.category or "", [clause.span]).values()
    spans = [span for match in matches for span in match.spans]
    return (
        (clause.fragment or clause.adds)
        and bool(spans)
        and not unexplained(
            ranker.text, clause.span, spans, ranker.profiles[request.category or ""].fields
        )
    )


def _trimmed(text: Text, span: Span) -> str:
    """The words of a span, without separators at its ends or a leading "and"."""
    words = text.source[span[0] : span[1]].lstrip(" ?!.").strip(" ,;+&")
    first, _, rest = words.partition(" ")
    return (
        rest if rest and text.language.cues("clauses.joiners").fullmatch(first.lower()) else words
    )


def join_requests(ranker: Ranker, placed: list[Placed]) -> list[Placed]:
    """Make one request of neighbours of which one only gives values for the other."""
    joined = placed[:1]
    for part in placed[1:]:
        earlier = joined[-1]
        if earlier[1].category != part[1].category and all(
            _is_a_plain_question(ranker.text, *each) for each in (earlier, part)
        ):
            joined.append(part)
            continue
        span = earlier[0][0], part[0][1]
        pairs = ((earlier, part), (part, earlier))
        hosts = [host[1] for host, other in pairs if _only_gives_values(ranker, host, other, span)]
        if not hosts and _cuts_a_sentence(ranker, earlier, part):
            best = ranker.judge(span).intent
            hosts = [each for _, each in (earlier, part) if each.category == best] or [part[1]]
        if not hosts:
            joined.append(part)
            continue
        request = replace(
            hosts[0], text=ranker.text.source[span[0] : span[1]], needs=earlier[1].needs
        )
        if earlier[1].category == part[1].category:
            request = replace(
                request, confidence=max(earlier[1].confidence or 0, part[1].confidence or 0)
            )
        joined[-1] = span, second_look(ranker, span, request, (), [request.category or ""])
    return joined


def _is_a_plain_question(text: Text, span: Span, request: DetectedRequest) -> bool:
    """Whether it is one whole clause that asks, and the detector has no doubt of it."""
    clauses = text.clauses_in(span)
    return (
        (request.confidence or 0) >= _UNDOUBTED
        and len(clauses) == 1
        and clauses[0].asks
        and not clauses[0].fragment
        and text.plain_in(span).endswith(clauses[0].plain)
    )


def _cuts_a_sentence(ranker: Ranker, earlier: Placed, later: Placed) -> bool:
    """Whether the cut between two requests has no mark, though the writer uses punctuation."""
    text, language, start = ranker.text, ranker.text.language, later[0][0]
    clause = text.clause_at(start)
    if start >= clause.end:
        return False
    before, after = text.plain_in((clause.start, start)), text.plain_in(later[0])
    if before in ("", clause.joiner) or language.cues("clauses.new_requests").match(after):
        return False
    if not language.stems(text.plain_in((earlier[0][0], start))):
        return True
    valued = all(ranker.explained(each.category or "", span) for span, each in (earlier, later))
    return (
        text.source[clause.end : clause.end + 1] in ("?", ".")
        and clause.asks
        and not valued
        and not language.cues("values.conditions").match(after)
    )


def _only_gives_values(ranker: Ranker, host: Placed, other: Placed, both: Span) -> bool:
    """Whether `other` only gives values for `host`. `both` is the span of the two together."""
    text, (span, request), name = ranker.text, other, host[1].category or ""
    if (profile := ranker.profiles.get(name)) is None:
        return False
    together, alone = ranker.matches(name, [both]), ranker.matches(name, [host[0]])
    given = {
        field: m.spans
        for field, m in together.items()
        if any(span[0] <= start < span[1] for start, _ in m.spans)
    }
    again = any(field in alone and not together[field].single for field in given)
    if name == request.category:
        if _is_for_another(ranker, text.clause_at(both[1] - 1), both, request):
            return False
        return not again or (
            not unexplained(
                text, span, [s for each in given.values() for s in each], profile.fields
            )
            and not text.language.has("values.questions", text.plain_in(span))
        )
    later = max(host[0], span)[0]
    clause = text.clause_at(later)
    inside_a_clause = clause.start < later and text.plain_in((clause.start, later)) != clause.joiner
    inside_a_clause &= clause.start <= span[0] and span[1] <= clause.end + 2
    if not given and host[0] < span and _only_points_back(text, host[0], other):
        return True
    if not given:
        return (
            inside_a_clause
            and not text.language.stems(request.text) - profile.topic
            and not ranker.explained(request.category or "", span)
        )
    rest = unexplained(
        text, span, [each for spans in given.values() for each in spans], profile.fields
    )
    theirs = ranker.profiles.get(request.category or "")
    if not rest - profile.topic and not (theirs and rest & (theirs.subject - profile.subject)):
        # Whoever asks how one thing stands has not asked for the same to be done to it.
        inquires = again and profile.acts and text.language.has("clauses.inquiries", clause.plain)
        asks_anew = (inquires and clause.start >= span[0] - len(clause.joiner) - 1) or (
            text.language.has("values.questions", text.plain_in(span))
            and (request.confidence or 0) >= LIKELY
        )
        named = theirs and (theirs.subject - profile.subject) & text.language.stems(request.text)
        asks_anew |= again and (request.confidence or 0) >= (FIRM if named else CERTAIN)
        return not asks_anew or len(given) > len(ranker.explained(request.category or "", span))
    asks_its_own = any(each.is_question for each in text.clauses_in(span)) and not (
        text.is_correction(text.clauses_in(both))
    )
    weak = (request.confidence or 0) < LIKELY and not (asks_its_own and host[0] < span)
    replaced = any(
        field in alone and together[field].single and together[field].values != alone[field].values
        for field in given
    )
    shared_id = any(field.pattern for field in profile.fields if field.name in given)
    return not again and (
        (weak and replaced)
        or (inside_a_clause and not shared_id and (request.confidence or 0) < CERTAIN)
    )


def _only_points_back(text: Text, before: Span, part: Placed) -> bool:
    """Whether words such as "could that be arranged?" only ask for what was stated `before`."""
    language, (span, request) = text.language, part
    plain_verbs = language.stems(" ".join(language.entries("clauses.plain_verbs")))
    return (
        language.stems(request.text) <= plain_verbs
        and (request.confidence or 0) < FIRM
        and not any(map(str.isdecimal, request.text))
        and not any(clause.asks for clause in text.clauses_in(before))
        and any(
            language.has(f"values.{cues}", text.plain_in(span)) for cues in ("that", "pronouns")
        )
    )


def clip_request(text: Text, span: Span, request: DetectedRequest, apart: Iterable[Span]) -> Placed:
    """The longest stretch of the request's words that holds none of those spans."""
    start, end = max(
        gaps(span, [each for each in apart if span[0] < each[0] < span[1]]),
        key=lambda gap: gap[1] - gap[0],
    )
    return (start, end), replace(request, text=text.source[start:end].strip(" ,;"))
