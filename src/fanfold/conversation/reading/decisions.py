"""Yes, no and calling it off, in ordinary words."""

from collections.abc import Sequence

from fanfold.conversation.gather.profile import profile_of
from fanfold.conversation.language import Language
from fanfold.conversation.language.text import Clause, Span, Text
from fanfold.conversation.reading.questions import OpenQuestion


def decide(
    text: Text,
    question: OpenQuestion,
    own: Sequence[Clause],
    others: Sequence[Clause],
    repeated: Sequence[Span],
) -> bool | None:
    """The yes or no in a question's `own` clauses. `others` ask for something else.

    A yes stands only if nothing qualifies it. `repeated` are values that are said once more.
    """
    language = text.language
    own = [clause for clause in own if not _is_a_motive(clause, own, question, language)]
    said = {_polarity(clause, question, language) for clause in own if clause.opener} - {None}
    if "unclear" in said:
        return None
    statements = [clause for clause in own if clause.opener is None]
    if any(clause.refuses and _is_about(text, clause, question, repeated) for clause in statements):
        said.add("no")
    if any(_withdraws(clause, language) for clause in statements) and "yes" not in said:
        said.add("no")
    if any(wishes_not(clause, question, language) for clause in statements):
        said.add("no")
    if _is_for_a_side_answer(question, own, others):
        return None
    if "no" in said:
        return None if "yes" in said else False
    if (statements or others) and any(clause.plain in language.phrases for clause in own):
        return None  # the rest is in a language that cannot be read, and may be a condition
    echoes = [clause for clause in statements if _is_about(text, clause, question, repeated)]
    orders = (
        bool(statements)
        and all(_orders_it(clause, question, language) for clause in statements)
        and len(echoes) == len(statements)
        and (bool(repeated) or not _follows_another(question))
    )
    asks_back = any(
        clause.asks and not clause.adds for clause in (*statements, *others) if clause not in echoes
    )
    thanks = question.after_answer and any(language.has("clauses.thanks", c.plain) for c in own)
    agrees = "weak_yes" in said and not (asks_back or statements or thanks)
    if not ("yes" in said or orders or agrees):
        return None
    doubts = (
        clause.opener == "correction" or (clause.is_question and clause.opener is not None)
        for clause in own
        if clause.plain not in ("actually", "sorry") or _turns_away(clause, own, others)
    )
    qualified = (
        clause.joiner == "but"
        or (language.has("clauses.hedges", clause.plain) and not _gives_a_reason(clause, language))
        or (clause.asks and clause not in echoes and not clause.adds)
        or (language.has("clauses.delays", clause.plain) and clause not in echoes)
        or (_inquires(clause, language) and not clause.adds)
        or (clause not in echoes and _alters(text, clause, question, repeated))
        for clause in statements
    )
    waits = (
        (language.has("values.conditions", clause.plain) and not clause.adds)
        or language.has("values.replaces", clause.plain)
        or clause.joiner == "but"
        for clause in others
    )
    return None if any(doubts) or any(qualified) or any(waits) else True


def calls_off(
    text: Text, question: OpenQuestion, own: Sequence[Clause], others: Sequence[Clause]
) -> bool:
    """Whether the customer drops the request that a question was asked for."""
    language = text.language
    statements = [clause for clause in own if clause.opener is None]
    if question.takes_any_words and statements:
        return False
    if any(_withdraws(clause, language) for clause in own):
        return True
    if any(clause.opener == "cancel" for clause in own) or _has_other_plans(own, language):
        return True
    if any(clause.refuses and _is_about(text, clause, question, ()) for clause in statements):
        return True
    turns_away = any(clause.opener == "no" for clause in own) and not question.takes_any_words
    return bool(others) and (
        turns_away or any(language.has("values.replaces", clause.plain) for clause in others)
    )


def _is_a_motive(
    clause: Clause, own: Sequence[Clause], question: OpenQuestion, language: Language
) -> bool:
    """Whether it says why something is to be ended: "yes, I don't need it any more"."""
    ending = language.stems(" ".join(language.entries("verbs.ending")))
    return (
        clause.opener == "cancel"
        and own[0].opener == "yes"
        and language.has("clauses.motives", clause.plain)
        and not ending.isdisjoint(question.verbs)
    )


def _is_for_a_side_answer(
    question: OpenQuestion, own: Sequence[Clause], others: Sequence[Clause]
) -> bool:
    """Whether a yes or no only leads in to more about a side answer: "no wait, it's 1041"."""
    if question.side_intent is None or not others or others[0].adds:
        return False
    agrees = any(clause.opener in ("yes", "weak_yes") for clause in own)
    return not others[0].is_question and (agrees or not others[0].asks)


def _has_other_plans(own: Sequence[Clause], language: Language) -> bool:
    """Whether the words think better of the request, as "no, I'll ask at the counter" does."""
    rethinks = any(
        clause.opener == "no" or language.has("clauses.second_thoughts", clause.plain)
        for clause in own
    )
    return rethinks and any(language.has("clauses.other_plans", clause.plain) for clause in own)


def _turns_away(clause: Clause, own: Sequence[Clause], others: Sequence[Clause]) -> bool:
    """Whether a word such as "actually" comes after a yes, and leads to another request."""
    return clause is not own[0] and any(not c.adds and c.start > clause.start for c in others)


def wishes_not(clause: Clause, question: OpenQuestion, language: Language) -> bool:
    """Whether the clause ends in a refusal, as "I want to keep it" does."""
    found = language.cues("openers.no", at_end=True).search(clause.plain)
    words = found[0].split() if found else []
    return len(words) > 1 and language.stem(words[0]) not in question.verbs


def _inquires(clause: Clause, language: Language) -> bool:
    return clause.is_question or language.has("clauses.inquiries", clause.plain)


def _orders_it(clause: Clause, question: OpenQuestion, language: Language) -> bool:
    """Whether the clause is a command that begins with the action's own verb: "block it"."""
    verb, *rest = language.cues("clauses.lead_ins").sub("", clause.plain).split() or [""]
    undoes = any(word.startswith(verb) for word in rest)  # "cancel the cancellation"
    return (
        language.stem(verb) in question.verbs and bool(rest) and not (clause.is_question or undoes)
    )


def _follows_another(question: OpenQuestion) -> bool:
    """Whether a side answer has just been about another thing, which "that one" may mean."""
    return question.side_intent is not None and any(
        field.pattern and question.side_values.get(field.name) not in (None, value)
        for field in question.fields
        if (value := question.values.get(field.name)) is not None
    )


def _withdraws(clause: Clause, language: Language) -> bool:
    """A bare "no" may be an answer, but "better not" is none."""
    if clause.opener is not None:
        return clause.opener == "no" and language.has("clauses.retreats", clause.plain)
    return not clause.is_question and language.has("clauses.withdrawals", clause.plain)


def _polarity(clause: Clause, question: OpenQuestion, language: Language) -> str | None:
    """Where the action is itself to cancel or to keep, "cancel it" and "keep it" are a yes."""
    verb, *rest = clause.plain.split()
    if clause.opener in ("cancel", "no") and language.stem(verb) in question.verbs:
        return "yes" if rest else "unclear"
    if clause.opener in ("cancel", "no"):
        return "no"
    return clause.opener if clause.opener in ("yes", "weak_yes") else None


def _is_about(text: Text, clause: Clause, question: OpenQuestion, repeated: Sequence[Span]) -> bool:
    """Whether the clause speaks of the question's request, and of nothing else."""
    language = text.language
    words = text.plain_in(clause.span, repeated)
    if any(map(str.isdecimal, words)):
        return False
    for name in ("openers.yes", "openers.no", "openers.cancel", "clauses.emphasis"):
        words = language.cues(name).sub(" ", words)
    own = (profile_of(field, language).words for field in question.fields)
    return not language.content(words.split()).difference(question.topic, question.action, *own)


def _alters(text: Text, clause: Clause, question: OpenQuestion, repeated: Sequence[Span]) -> bool:
    """Whether the clause adds a detail to the action that was not shown: "yes, in euros"."""
    language = text.language
    if question.kind != "confirmation" or clause.adds or _gives_a_reason(clause, language):
        return False
    if language.has("clauses.remarks", clause.plain):
        return False
    words = text.plain_in(clause.span, repeated)
    for name in ("openers.yes", "openers.filler", "clauses.emphasis", "clauses.address"):
        words = language.cues(name).sub(" ", words)
    shown = language.stems(question.text) | question.action | question.subject
    return bool(language.content(words.split()) - shown)


def _gives_a_reason(clause: Clause, language: Language) -> bool:
    return clause.joiner in language.entries("clauses.reasons")
