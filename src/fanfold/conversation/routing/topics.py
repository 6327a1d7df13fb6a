"""Words that fit no intent, cut into the requests that they hold.

A detector leaves such neighbours as one request, and one passage must not pass for the answer to
all of them. What asks is a request. What only states may be one, or the background to one.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from fanfold.conversation.language.text import Clause, Text

_MOST_TOPICS = 8
_RELATED = 0.3
"""The cosine from which a statement is on the subject of a request."""
_INTRODUCTION = re.compile(r"(i am|im|we are|were) (new|an? (\w+ )?(customer|member|guest|user))\b")
_EMPTY_IT = re.compile(r"\b(is it|it is|its|would it be) (possible|ok|okay|true|alright)\b")


@dataclass(frozen=True)
class Topic:
    """A clause with a subject of its own, the `head`, and those that lean on it."""

    text: Text
    head: Clause
    clauses: list[Clause]

    @property
    def words(self) -> str:
        spoken = [each for each in self.clauses if not each.opener]
        first = spoken[0]
        said = self.text.source[first.start : spoken[-1].end]
        joined = said.lower().startswith(first.joiner)
        return said[len(first.joiner) :].lstrip(" ,") if joined else said

    @property
    def asks(self) -> bool:
        return any(each.asks and not each.opener for each in self.clauses)

    def has(self, cues: str) -> bool:
        said = " ".join(f"{each.joiner} {each.plain}" for each in self.clauses)
        return self.text.language.has(cues, said)


@dataclass(frozen=True)
class Articles:
    """Access to the help articles.

    `answer` gives the passage that answers some words, or "". `likeness` is a cosine.
    """

    answer: Callable[[str], Awaitable[str]]
    likeness: Callable[[str, str], Awaitable[float]]


def topics_in(text: Text) -> list[Topic]:
    """Split a text into topics by wording alone.

    Past the most that are looked up, the rest is one topic.
    """
    clauses = text.clauses
    heads = [at for at, each in enumerate(clauses) if _has_subject(text, each)]
    heads[1:] = [at for at in heads[1:] if not _leans(text, clauses[at])][: _MOST_TOPICS - 1]
    if not heads:
        return []
    spans = zip(heads, [0, *heads[1:]], [*heads[1:], len(clauses)], strict=True)
    return [Topic(text, clauses[head], clauses[start:end]) for head, start, end in spans]


async def requests_in(text: Text, articles: Articles) -> list[str]:
    """The words of each request, without their background. The whole, if no part has an answer."""
    topics = topics_in(text)
    if len(topics) < 2:
        return [text.source]
    answers = [await articles.answer(each.words) for each in topics]
    if not any(answers):
        return [text.source]
    # A statement that an article answers is a request, unless it only repeats another's subject.
    asked = {answer for each, answer in zip(topics, answers, strict=True) if each.asks}
    hosts = []
    for at, (topic, answer) in enumerate(zip(topics, answers, strict=True)):
        if topic.asks or (answer and answer not in asked and not _is_setting(topic)):
            hosts.append(at)
            asked.add(answer)
    if not hosts:
        return [text.source]
    own = [
        at
        for at in range(len(topics))
        if at in hosts or (not answers[at] and await _stands_alone(at, topics, hosts, articles))
    ]
    return [topics[at].words for at in own]


async def asides_in(text: Text, purpose: str, articles: Articles) -> list[str]:
    """Statements that a detector took for the background of a request with this `purpose`, though
    they are on another subject and an article answers them.
    """
    topics = topics_in(text)
    if not (asked := [each.words for each in topics if each.asks]):
        return []
    return [
        each.words
        for each in topics
        if not (each.asks or each.head.refuses or each.head.story or each.head.fragment)
        if await articles.answer(each.words)
        if await articles.likeness(each.words, "\n".join([*asked, purpose])) < _RELATED
    ]


async def _stands_alone(
    at: int, topics: Sequence[Topic], hosts: Sequence[int], articles: Articles
) -> bool:
    """Whether a statement that no article answers is a request, and so must be told of."""
    near = min(hosts, key=lambda host: (abs(host - at), host < at))
    topic, host = topics[at], topics[near]
    if topic.head.refuses or topic.head.joiner in topic.text.language.entries("clauses.reasons"):
        return False
    if (topic if near < at else host).has("values.additions"):
        return True
    # No wording tells "I smell gas" from "I moved house", and to say too much is the lesser harm.
    if _INTRODUCTION.match(topic.head.plain):
        return False
    subject = f"{host.words}\n{await articles.answer(host.words)}"
    return await articles.likeness(topic.words, subject) < _RELATED


def _is_setting(topic: Topic) -> bool:
    return topic.head.refuses or topic.head.story == 1


def _has_subject(text: Text, clause: Clause) -> bool:
    """A fragment needs more than the second word of a pair, as in "by Visa and PayPal"."""
    stems = text.language.stems(clause.plain) - text.language.light_words
    if clause.opener or not stems:
        return False
    return not clause.fragment or (clause.adds and len(stems) > 1)


def _leans(text: Text, clause: Clause) -> bool:
    """Whether it speaks of what came before, as "how long are they valid?" does."""
    language = text.language
    refers = language.has("values.pronouns", _EMPTY_IT.sub("", clause.plain))
    return refers and not language.has("values.additions", f"{clause.joiner} {clause.plain}")
