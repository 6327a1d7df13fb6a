"""Keeping what a guardrail took out from being read in the turn's events and transcript."""

from collections.abc import Iterator
from itertools import islice

from fanfold.abl.expressions.inspection import PII
from fanfold.abl.expressions.regex import Regex
from fanfold.abl.expressions.values import Json, to_text
from fanfold.abl.program import Guardrail
from fanfold.conversation.rules.verdicts import Blocked, Passed, Verdict
from fanfold.engine.scope import Scope

_MOST_PIECES = 200
_TIDYING = ("truncate", "strip_html", "normalize")


def hide_removed(scope: Scope, rail: Guardrail, kind: str, content: Json, verdict: Verdict) -> None:
    """A blocked message is hidden whole. Of other discarded content only the personal data is:
    a person has to read an escalated message, and an author a refused draft or result.
    """
    pieces: Iterator[str]
    if isinstance(verdict, Passed):
        tidied = rail.action == "fix" and rail.fix_strategy in _TIDYING
        pieces = _taken_out(content, verdict.content, tidied=tidied)
    else:
        pieces = _personal_data(to_text(content))
    scope.sensitive.remove(islice(pieces, _MOST_PIECES))
    if kind == "input" and isinstance(verdict, Blocked) and not verdict.escalate:
        scope.sensitive.remove(filter(None, [to_text(content).strip()]))


def _taken_out(before: Json, after: Json, *, tidied: bool) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        before, after = list(before.values()), list(after.values())
    if isinstance(before, list) and isinstance(after, list):
        for old, new in zip(before, after, strict=True):
            yield from _taken_out(old, new, tidied=tidied)
    elif isinstance(before, str) and isinstance(after, str) and before != after:
        if not tidied and (changed := _changed_part(before, after)):
            yield changed
        yield from (piece for piece in _personal_data(before) if piece not in after)


def _changed_part(before: str, after: str) -> str:
    """From the first word that differs to the last."""
    start = _shared_start(before, after)
    end = len(before) - _shared_start(before[start:][::-1], after[start:][::-1])
    while 0 < start < len(before) and before[start - 1 : start + 1].isalnum():
        start -= 1
    while 0 < end < len(before) and before[end - 1 : end + 1].isalnum():
        end += 1
    return before[start:end].strip()


def _shared_start(one: str, other: str) -> int:
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _personal_data(text: str) -> Iterator[str]:
    for source in PII.values():
        yield from (text[start:end] for start, end, _ in Regex(source).spans(text))
