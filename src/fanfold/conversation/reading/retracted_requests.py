"""The new requests that their own message takes back."""

from collections.abc import Mapping, Sequence

from fanfold.conversation.gather.matching import match_fields
from fanfold.conversation.gather.mentions import Mentions
from fanfold.conversation.language.retractions import retraction
from fanfold.conversation.reading.profiles import IntentProfile
from fanfold.conversation.reading.ranking import unexplained
from fanfold.conversation.state.requests import TrackedRequest


def retracted(
    mentions: Mentions, requests: Sequence[TrackedRequest], profiles: Mapping[str, IntentProfile]
) -> list[TrackedRequest]:
    """The last request before the retraction, and any other that would act with no approval."""
    text = mentions.text
    if not (run := retraction(text, text.clauses)):
        return []
    starts = [(text.source.find(each.quote), each) for each in requests]
    last = max((start for start, _ in starts if start < run[0].start), default=0)
    everything = any(text.language.has("values.every", each.plain) for each in run)
    gone = []
    for start, request in starts:
        profile, end = profiles.get(request.intent or ""), start + len(request.quote)
        meant = everything or start == last or (profile is not None and profile.acts_unasked)
        restated = profile is not None and _is_restated(mentions, profile, run[-1].end, end)
        is_the_run = run[0].start <= start and text.plain_in((run[-1].end, end)) == ""
        if is_the_run or (start < run[0].start and meant and not restated):
            gone.append(request)
    return gone


def _is_restated(mentions: Mentions, profile: IntentProfile, start: int, end: int) -> bool:
    """Whether the request's words go on to give another value: "Scratch that, Saturday"."""
    text = mentions.text
    for clause in (each for each in text.clauses if start <= each.start < end and not each.opener):
        matches = match_fields(mentions, profile.fields, profile.expectation(), [clause.span])
        spans = [span for match in matches.values() for span in match.spans]
        bare = not unexplained(text, clause.span, spans, profile.fields)
        bare &= not text.language.has("clauses.suitable", clause.plain)
        if spans and (clause.asks or bare):
            return True
    return False
