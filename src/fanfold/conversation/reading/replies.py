"""Reading a message while something is open: which reader does it, and how far each is believed."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, NamedTuple

from pydantic import Discriminator

from fanfold.abl.expressions.values import to_text
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.checking import compute
from fanfold.conversation.gather.mentions import Mentions, mentions_in
from fanfold.conversation.language import plain
from fanfold.conversation.language.retractions import retraction
from fanfold.conversation.language.text import Text
from fanfold.conversation.moves import (
    Answer,
    Cancel,
    Correction,
    Move,
    NewRequest,
    PersonRequest,
    Repeat,
    Unknown,
    Withdraw,
)
from fanfold.conversation.reading.by_model import read_by_model
from fanfold.conversation.reading.detection import classify_message, detector_mode
from fanfold.conversation.reading.local_replies import Abilities, read_reply
from fanfold.conversation.reading.profiles import intent_profiles
from fanfold.conversation.reading.questions import OpenQuestion
from fanfold.conversation.reading.ranking import Rank, Ranker, rank_by_words
from fanfold.conversation.routing.policy import policy_of
from fanfold.engine.codec import codec_for
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step
from fanfold.engine.threads import in_thread
from fanfold.intents.request import Detection, Ranking

_SHORT = 4
"""So many words are an answer, and nothing else."""
_MOVES = codec_for(list[Annotated[Move, Discriminator("kind")]])


class Reading(NamedTuple):
    """The `source` of a pressed button is None: nobody had to read it."""

    moves: list[Move]
    source: Literal["local", "model"] | None


async def read_message(
    ctx: AgentContext, questions: Sequence[OpenQuestion], *, person: bool
) -> Reading:
    """The moves of `ctx.message`. `person` says that the agent can pass the customer to one."""
    message = ctx.message or ""
    named = [question for question in questions if ctx.reply_to in question.ids]
    if len(named) == 1 and ctx.reply_to in named[0].buttons:
        return Reading([Answer(named[0].asker, message, pick=ctx.reply_to)], None)
    questions = named if len(named) == 1 else questions
    mentions, own = mentions_in(ctx, message), questions[0].asker == "agent"
    profiles = {} if own else intent_profiles(ctx, mentions.text.language)
    mode, policy = detector_mode(ctx), policy_of(ctx)
    can = Abilities(person, routes=bool(profiles) and mode != "local" and ctx.model is not None)
    fields = [field for question in questions for field in question.fields]
    fields += [field for profile in profiles.values() for field in profile.fields]

    def read(rank: Rank) -> list[Move]:
        return read_reply(Ranker(mentions, profiles, rank), questions, can)

    source: Literal["local", "model"] = "local"
    if mode is not None and profiles:

        async def work(_: Scope) -> list[Move]:
            await ctx.services.labels.refresh(ctx.services.store)
            return await in_thread(partial(read, ctx.services.detectors[ctx.agent.name].rank))

        inputs = [message, [question.text for question in questions]]
        moves: list[Move] = await Step("detect", _MOVES).run(ctx.scope.next("reply"), work, inputs)
    else:
        judged = policy.pipeline or _is_left_to_asker(mentions.text, questions)
        ranked = {} if judged and not _asks_of_another(mentions, questions) else profiles
        by_words = partial(rank_by_words, ranked, mentions.text.language)
        moves = await compute(fields, partial(read, by_words), message)
    if _needs_model(ctx, mentions.text, questions, moves):
        told = _believed(mentions, questions, await read_by_model(ctx, message, questions), moves)
        if own:  # it routes nothing
            told = [Unknown(move.words) if isinstance(move, NewRequest) else move for move in told]
        moves, source = (told, "model") if told else (moves, source)
    if (
        source == "local"
        and policy.pipeline
        and mode is None
        and profiles
        and _may_be_a_topic(mentions.text, questions, moves)
    ):
        detection = await classify_message(ctx, message)
        moves = await compute(
            fields, partial(read, partial(_as_classified, detection, policy.topic_change)), message
        )
        for move in (move for move in moves if isinstance(move, NewRequest)):
            ctx.routing.detections["model", move.words] = detection  # it is not classified twice
    return Reading(moves, source)


def _needs_model(
    ctx: AgentContext, text: Text, questions: Sequence[OpenQuestion], moves: Sequence[Move]
) -> bool:
    """A button, a bare value and a bare yes or no need none. Nor does an agent's own field,
    which its model reads anyway.
    """
    if ctx.model is None or not ctx.site.top or detector_mode(ctx) == "local":
        return False
    asking = [
        question
        for question in questions
        if question.kind is not None and question.asker != "person"
    ]
    if not asking or any(
        q.asker == "agent" and (q.kind != "confirmation" or ctx.agent.flow is None) for q in asking
    ):
        return False
    if all(q.guesses or q.kind == "offer" for q in asking) and not any(q.values for q in asking):
        return False  # whatever is no pick is routed as new
    statements = [clause for clause in text.clauses if clause.opener is None]
    if not statements or any(map(_is_beyond_a_model, moves)) or retraction(text, text.clauses):
        return False
    if _is_left_to_asker(text, questions):
        return False
    if not moves:
        return True
    if any(isinstance(move, NewRequest | Unknown) for move in moves):
        return detector_mode(ctx) is None
    attempts = [move for move in moves if isinstance(move, Answer) and move.attempt]
    count = sum(len(clause.plain.split()) for clause in statements)
    if attempts:
        short = count <= _SHORT and len(statements) == 1 and not statements[0].asks
        return not (short and any(q.takes_any_words for q in asking)) and count > 1
    return count > _SHORT * len(moves)


def _is_beyond_a_model(move: Move) -> bool:
    """A model is told of the open questions alone, and not of a person or of what waits behind."""
    return isinstance(move, PersonRequest | Withdraw) or (isinstance(move, Cancel) and move.alone)


def _is_left_to_asker(text: Text, questions: Sequence[OpenQuestion]) -> bool:
    """One clause is one move, which an asker that can give it back may be left to tell."""
    clauses = [clause for clause in text.clauses if clause.opener is None and not clause.fragment]
    return questions[0].gives_back and (len(clauses) < 2 or questions[0].kind is None)


def _asks_of_another(mentions: Mentions, questions: Sequence[OpenQuestion]) -> bool:
    """Whether it asks about another identifier, which must not pass for the open request's."""
    return any(
        mentions.text.clause_at(each.start).asks and each.value != question.values[field.name]
        for question in questions
        for field in question.fields
        if field.pattern and field.name in question.values
        for each in mentions.of(field)
    )


def _believed(
    mentions: Mentions,
    questions: Sequence[OpenQuestion],
    told: Sequence[Move],
    local: Sequence[Move],
) -> list[Move]:
    """The model's moves, held against the local ones where a mistake would act or lose a value.

    A yes does not stand beside a correction, a no or a question; and no words are two moves.
    """
    text, by_asker = mentions.text, {question.asker: question for question in questions}
    answers = {move.asker: move for move in local if isinstance(move, Answer) and not move.attempt}
    asked_anew = " ".join(plain(move.words) for move in told if isinstance(move, NewRequest))
    local = [
        move
        for move in local
        if not isinstance(move, Correction | Repeat)
        or not any(plain(to_text(value)) in asked_anew for value in move.values.values())
    ]
    revised = {move.asker for move in local if isinstance(move, Correction | Repeat)}
    moves: list[Move] = [move for move in local if isinstance(move, Correction | Repeat)]
    taken: set[object] = {move.asker for move in moves if isinstance(move, Correction)}
    order = {"correction": 0, "answer": 1, "cancel": 2, "request": 3}
    used: list[str] = []
    for move in sorted(told, key=lambda move: order[move.kind]):
        words = plain(move.words)
        if isinstance(move, NewRequest):
            answered = answers and all(words == plain(each.words) for each in answers.values())
            if words not in used and (not answered or any(c.is_question for c in text.clauses)):
                moves.append(move)
            continue
        assert isinstance(move, Answer | Correction | Cancel) and move.asker is not None
        question, own = by_asker[move.asker], answers.get(move.asker)
        if isinstance(move, Correction):
            ((name, _),) = move.values.items()
            if (
                move.asker not in revised
                and plain(str(question.values[name])) != words
                and _fits(mentions, question, name, move.words)
            ):
                moves.append(move)
                taken.add(move.asker)
                used.append(words)
        elif move.asker in taken and not (own and own.values):
            continue
        elif own is not None and _contradicts(move, own):  # the question is asked again
            moves.append(Answer(move.asker, move.words, {}, attempt=True))
            taken.add(move.asker)
        elif own is not None and (own.values or own.pick or own.decision is not None):
            moves.append(own)
            answers.pop(move.asker)
            taken.add(move.asker)
            used += [words] if isinstance(move, Answer) and words != plain(text.source) else []
        elif isinstance(move, Cancel):
            declines = question.takes_yes and not question.approves_a_task
            moves.append(Answer(move.asker, move.words, decision=False) if declines else move)
            taken.add(move.asker)
        elif move.decision is not True or _may_be_yes(mentions, move.words, questions):
            moves.append(move)
            taken.add(move.asker)
            used.append(words)
    if not any(move not in local for move in moves):
        return []
    missed = [
        move
        for asker, move in answers.items()
        if asker not in taken and (move.values or move.decision is not None)
    ]
    requests = [move.words for move in moves if isinstance(move, NewRequest)]
    kept = [move for move in moves if not isinstance(move, NewRequest)]
    kept += [
        move for move in missed if not any(plain(move.words) in plain(words) for words in requests)
    ]
    rest = (
        [NewRequest(", and ".join(requests))]
        if requests
        else [m for m in local if isinstance(m, NewRequest) and plain(m.words) not in used]
    )
    return [*kept, *rest]


def _contradicts(told: Answer | Cancel, local: Answer) -> bool:
    """Whether the model hears a no where the local reading would act."""
    declines = isinstance(told, Cancel) or told.decision is False
    return declines and bool(local.decision or local.values)


def _fits(mentions: Mentions, question: OpenQuestion, name: str, words: str) -> bool:
    field = next(field for field in question.fields if field.name == name)
    return field.pattern is None or field.pattern.extract(words, field.pattern_group) == words


def _may_be_yes(mentions: Mentions, words: str, questions: Sequence[OpenQuestion]) -> bool:
    text = mentions.text
    own = mentions.locale.text(words).clauses
    against = any(
        clause.opener in ("no", "cancel", "correction") or clause.refuses or clause.joiner == "but"
        for clause in text.clauses
    )
    hedged = any(
        clause.is_question or text.language.has("clauses.hedges", clause.plain) for clause in own
    )
    asked = len(text.clauses) == 1 and text.clauses[0].is_question
    return not (against or hedged or asked)


def _may_be_a_topic(text: Text, questions: Sequence[OpenQuestion], moves: Sequence[Move]) -> bool:
    unread = all(isinstance(move, Answer) and move.attempt for move in moves)
    least = 1 if any(question.kind == "menu" for question in questions) else _SHORT
    words = [word.text for word in text.words]
    spoken = (
        any(clause.opener is None for clause in text.clauses) and not "".join(words).isdecimal()
    )
    return (
        unread
        and spoken
        and len(words) >= least
        and not any(q.guesses or q.kind == "offer" for q in questions)
    )


def _as_classified(detection: Detection, least: float, words: str) -> Ranking:
    """The classifier's intent for part of the message: that of the quote most like it."""
    said = set(plain(words).split())
    sure = [
        each for each in detection.requests if each.category and (each.confidence or 0) >= least
    ]
    best = max(sure, key=lambda each: len(said & set(plain(each.text).split())), default=None)
    return Ranking({best.category: 1.0}, 1.0) if best and best.category else Ranking({}, 0.0)
