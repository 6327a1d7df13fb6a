"""Words that order requests ("then", "if", "after you…"), and who waits for whom by them."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from fanfold.intents.request import Relationship

Span = tuple[int, int]


class Link(NamedTuple):
    """Linking words in a message. `kind` is the name of the pattern's group that found them."""

    kind: str
    start: int
    end: int


_DONE = r"(?:\s+(?:is|has\s+been)|['’]s)\s+(?:done|sorted|finished|complete|confirmed)"
_CLAUSE = (
    r"(?=\s+(?:you|it|they|\w{2,}ing"
    r"|(?:the|my)(?:\s+\w+){1,3}\s+(?:is|are|has|have|goes|arrives|ships|clears))\b)"
)
_LINK = re.compile(
    rf"""\b(?:
      (?P<incidental>
        (?:check|checking|see|know|ask|asking|wonder|wondering|wondered|(?:tell|show)\s+(?:me|us)
          |find\s+out|figure\s+out|confirm|verify|sure|curious|as|even|what|sorry
          |(?:great|grateful|good|nice|appreciate\s+it|appreciated))\s+if
        |if\s+(?:(?:at\s+all\s+)?possible|(?:you|u)\s+(?:can|could|would|please|don['’]?t\s+mind)
          |that['’]?s\s+(?:ok|okay|alright|possible))
        |(?:since|by|until|till|back|even|from|before|ok|okay)\s+then
        |(?:than|at|only|just|for)\s+once|once\s+(?:again|more|a|an|or|before))
      |(?P<sequel>then|afterwards?|after\s+(?:that|which)(?:{_DONE})?|following\s+that
        |(?:once|when)\s+(?:that|this|it){_DONE}|(?:once|when)\s+(?:you['’]re\s+)?done
        |(?:once|when)\s+you(?:['’]ve|\s+have)\s+done\s+(?:that|so|this)
        |next(?=\s*,|\s+(?:please|can|could|i)\b))
      |(?P<result>if\s+(?:so|not|yes)(?=\s*,|\s+\w)|otherwise|in\s+(?:which|that)\s+case
        |(?:based|depending)\s+on\s+(?:that|this|wh\w+|the\s+(?:result|answer|outcome|status))
        |us(?:e|ing)\s+(?:that|the\s+(?:result|answer)))
      |(?P<prelude>(?:but\s+first|before\s+(?:that|you\s+do\s+(?:that|so)))(?!\s+\w+ed\b))
      |(?P<condition>(?:only\s+)?if|unless|provided\s+that|as\s+long\s+as|only\s+when)
      |(?P<after>as\s+soon\s+as(?!\s+(?:possible|you\s+can))
        |(?:only\s+)?(?:once|after){_CLAUSE}|when(?=\s+you(?:['’]ve|\s+have)\b))
      |(?P<before>before{_CLAUSE})
      |(?P<choice>or(?:\s+else)?)
    )\b""",
    re.VERBOSE | re.IGNORECASE,
)
_OPENS_CLAUSE = re.compile(r"(?:^|[,;:.?!\n]|\b(?:and|but|also|then))\s*$", re.IGNORECASE)
_CLAUSE_END = re.compile(r"[,;.?!\n]|\bthen\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.?!\n]")
_OPENS_SENTENCE = re.compile(r"(?<=[.?!] )if\b", re.IGNORECASE)
_JOINERS = re.compile(r"(?:\W|\b(?:and|but|also|only|please|so)\b)*", re.IGNORECASE)


def find_links(message: str) -> Iterator[Link]:
    """Yield each linking phrase, leaving out those that link nothing ("check if", "since then")."""
    for match in _LINK.finditer(message):
        if match.lastgroup and match.lastgroup != "incidental":
            yield Link(match.lastgroup, match.start(), match.end())


def relate(
    message: str, spans: Sequence[Span]
) -> tuple[Relationship | None, list[tuple[Span, tuple[int, ...]]]]:
    """The relationship of the requests at these spans, and each one's span and needs.

    A conditional request's span grows to hold its condition, without which it says too much.
    """
    order = _Order(message, spans)
    for link in find_links(message) if len(spans) > 1 else ():
        order.apply(link)
    if order.choice or len(spans) < 2:
        return "ambiguous" if order.choice else None, [(span, ()) for span in spans]
    needs = order.needs()
    return "dependent" if any(needs) else "independent", list(
        zip(order.widened, needs, strict=True)
    )


class _Order:
    def __init__(self, message: str, spans: Sequence[Span]) -> None:
        self._message = message
        self._spans = spans
        self._ends = [end for _, end in spans]
        self._waits: list[set[int]] = [set() for _ in spans]
        self._stages = {0}
        self.choice = False
        self.widened = list(spans)

    def apply(self, link: Link) -> None:
        here = self._request_at(link.start)
        match link.kind:
            case "choice":
                self.choice |= here > 0 and self._leads(link, here)
            case "sequel":
                if self._leads(link, here) or link.end >= self._ends[here] - 1:
                    self._stages.add(here)
            case "result":
                following = self._request_at(link.end + 1)
                self._wait(following, following - 1)
                start, end = self.widened[following]
                self.widened[following] = min(start, link.start), end
            case "prelude":
                self._wait(here - 1, here)
            case _:
                self._subordinate(link, here)

    def needs(self) -> list[tuple[int, ...]]:
        """Each stage needs the stage before it. Wording that runs in a circle means a chain."""
        bounds = [*sorted(self._stages), len(self._spans)]
        for earlier, start, end in zip(bounds, bounds[1:], bounds[2:], strict=False):
            for request in range(start, end):
                self._waits[request].update(range(earlier, start))
        try:
            TopologicalSorter(dict(enumerate(self._waits))).prepare()
        except CycleError:
            return [(index - 1,) if index else () for index in range(len(self._spans))]
        return [tuple(sorted(waits)) for waits in self._waits]

    def _subordinate(self, link: Link, clause: int) -> None:
        main = self._main_clause(link, clause)
        if link.kind == "before":
            self._wait(clause, main)
        else:
            # A condition that is no request of its own is about what was asked just before.
            self._wait(main, clause if main != clause else main - 1)
        if link.kind == "condition":
            start, end = self.widened[main]
            self.widened[main] = min(start, link.start), max(end, self._ends[clause])

    def _main_clause(self, link: Link, clause: int) -> int:
        """The request that "if…" or "after…" qualifies: the next one, if the link is fronted."""
        if _OPENS_CLAUSE.search(self._message[max(0, link.start - 12) : link.start]):
            stop = _CLAUSE_END.search(self._message, link.end, self._ends[clause])
            if stop and not _SENTENCE_END.match(stop[0]):
                return clause
            if clause + 1 < len(self._spans) and not _SENTENCE_END.search(
                self._message, link.end, self._spans[clause + 1][0]
            ):
                return clause + 1
            if _OPENS_SENTENCE.match(self._message, self._spans[clause][0]):
                return clause
        return clause - 1 if clause and self._leads(link, clause) else clause

    def _leads(self, link: Link, request: int) -> bool:
        start = self._spans[request][0]
        return link.start <= start or bool(_JOINERS.fullmatch(self._message, start, link.start))

    def _request_at(self, position: int) -> int:
        """The request that holds this position or, between two requests, the later one."""
        return min(bisect_right(self._ends, position), len(self._spans) - 1)

    def _wait(self, request: int, needed: int) -> None:
        if request != needed and min(request, needed) >= 0:
            self._waits[request].add(needed)
