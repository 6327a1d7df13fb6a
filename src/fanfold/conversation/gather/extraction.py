"""Reading a message for fields: patterns first, then one model call, or else the local method."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from fanfold.abl.expressions.values import Json, to_text
from fanfold.abl.program import Field
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.acting import acts_unasked
from fanfold.conversation.gather.answers import LocalValues, read_locally
from fanfold.conversation.gather.checking import compute
from fanfold.conversation.gather.fields import (
    active,
    is_free,
    is_judged,
    is_locked,
    is_plain,
    takes_answers,
    value_of,
)
from fanfold.conversation.gather.locale import CustomerLocale, language_for, locale_of
from fanfold.conversation.gather.mentions import Mentions, mentions_in
from fanfold.conversation.gather.model_extraction import read_with_model
from fanfold.conversation.gather.schema import Candidates, candidates_in, extractable
from fanfold.conversation.gather.scoring import Expectation
from fanfold.conversation.gather.storing import Extraction, confirm, store
from fanfold.conversation.gather.suggestions import offered_field, resolve_suggestion
from fanfold.conversation.gather.values import fold
from fanfold.conversation.language import plain
from fanfold.conversation.language.text import yes_or_no
from fanfold.conversation.moves import Given
from fanfold.conversation.rules.sensitive import hide_reply
from fanfold.intents.wording import is_filler


async def extract(
    ctx: AgentContext,
    fields: Iterable[Field],
    *,
    asked: Sequence[str] | None = None,
    use_model: bool = True,
    corrections: bool = False,
    opening: bool = False,
) -> Extraction:
    """Store the valid values that `ctx.message` gives for the active `fields`.

    `asked` defaults to what the thread last asked for. With `corrections` a filled field may
    change. The `opening` message of a flow fills no plain string field.
    """
    state, text = ctx.thread.progress.gather, (ctx.message or "").strip()
    if not text:
        return Extraction()
    fields = active(ctx, fields)
    asked, state.asked = state.asked if asked is None else asked, []
    questions = [field for field in fields if field.name in asked]
    if any(field.sensitive for field in questions):
        hide_reply(ctx.scope, text)
    heard, declined = Extraction(), {}
    if offered := offered_field(ctx, questions):
        heard, text = await resolve_suggestion(ctx, offered, text)
        if not text:
            return heard
        fields = [field for field in fields if field.name not in heard.filled]
        questions = [] if heard.filled else [offered]
    elif guesses := [field for field in questions if field.name in state.inferred]:
        agreed = yes_or_no(text, language_for(ctx)) if ctx.given is None else ctx.given.decision
        if agreed is False:
            declined = {field.name: state.inferred[field.name] for field in guesses}
        confirmed = await confirm(ctx, guesses, agreed=bool(agreed))
        # The reading that heard a no found no value beside it, but a model may: "no, Rome".
        says_more = any(clause.opener is None for clause in mentions_in(ctx, text).text.clauses)
        if agreed or (declined and not (says_more and use_model and ctx.model is not None)):
            return confirmed
    given = (ctx.given.values if ctx.given else None) or {}
    wanted = [
        field
        for field in fields
        if not is_locked(ctx, field)
        if field in questions or takes_answers(ctx.agent, field.name)
        if field.name in given
        or (
            (corrections or value_of(ctx, field) is None)
            and not (opening and is_plain(field) and not field.infer)
        )
    ]
    if not wanted:
        return heard
    locale = locale_of(ctx)
    if declined:
        reading, unaided = await _read_refusal(ctx, wanted, declined, text, locale)
    else:
        reading, unaided = await _read(ctx, wanted, questions, text, locale, use_model=use_model)
    extraction = await store(ctx, wanted, reading, locale)
    filled = (*heard.filled, *extraction.filled)
    elsewhere = reading.elsewhere and ctx.site.forwards and not filled
    return replace(extraction, filled=filled, elsewhere=elsewhere, unaided=unaided)


async def infer(ctx: AgentContext, fields: Iterable[Field]) -> Extraction:
    """Fill `infer` fields from what has been said, for a step that has had no message yet."""
    wanted = _inferable(ctx, active(ctx, fields))
    if not wanted or not (ctx.turn_input or ctx.thread.history):
        return Extraction()
    locale, text = locale_of(ctx), ctx.message or ctx.turn_input
    reading = None
    told = [field for field in extractable(ctx, wanted) if field.strategy != "pattern"]
    if ctx.model is not None and told:
        reading = await read_with_model(ctx, told, (), text or "(no new message)", locale)
    if reading is None:
        reading = Candidates(await _recollect(ctx, wanted, text, locale))
    inferred = {name: reading.inferred.get(name, 1.0) for name in reading.candidates}
    return await store(ctx, wanted, replace(reading, inferred=inferred), locale)


async def record_fields(
    ctx: AgentContext, fields: Iterable[Field], arguments: Mapping[str, Json]
) -> Extraction:
    """Store the valid values of a call to the `inline_gather` tool."""
    wanted = [
        field
        for field in extractable(ctx, active(ctx, fields))
        if field.name not in ctx.host and not is_locked(ctx, field)
    ]
    return await store(ctx, wanted, candidates_in(wanted, arguments), locale_of(ctx))


async def _read(
    ctx: AgentContext,
    wanted: Sequence[Field],
    questions: Sequence[Field],
    text: str,
    locale: CustomerLocale,
    *,
    use_model: bool,
) -> tuple[Candidates, bool]:
    """The candidates, and whether the model failed."""
    open_ = [field for field in wanted if value_of(ctx, field) is None]
    sole = questions[0] if len(questions) == 1 and questions[0] in wanted else None
    found = await _read_locally(ctx, text, wanted, sole)
    local = {field.name: found.values[field.name] for field in wanted if field.name in found.values}
    ctx.thread.progress.gather.choices |= {
        field.name: found.choices[field.name] for field in open_ if field.name in found.choices
    }
    secret = [field.name for field in wanted if field.sensitive]
    ctx.scope.hide([[local.get(name), found.choices.get(name)] for name in secret])
    barred = [field.name for field in wanted if not ctx.model_access.may_extract(field.name)]
    if barred and not (questions or ctx.site.top or plain(text) in plain(ctx.turn_input)):
        # A caller's model may have worded this message.
        stated = (ctx.given.values if ctx.given else None) or {}
        local = {name: local[name] for name in local if name in stated or name not in barred}
    decided = {
        *barred,
        *(ctx.given.settled if ctx.given else ()),
        *(
            f.name
            for f in wanted
            if f.strategy == "pattern" or (f.pattern and f.pattern.search(text))
        ),
    }
    settled = {name: value for name, value in local.items() if name in decided}
    told = [
        f for f in wanted if f.strategy != "pattern" and (f.name not in decided or is_judged(f))
    ]
    told = [] if sole and _is_bare(ctx, sole, local, text) else told
    consulted = bool(use_model and told and ctx.model is not None)
    names = [field.name for field in questions]
    reading = await read_with_model(ctx, told, names, text, locale) if consulted else None
    if reading is None:
        unjudged = frozenset(f.name for f in wanted if is_judged(f) and f.name in local)
        if not consulted:
            for name in sorted(unjudged):
                ctx.trace(events.validation_skipped, field=name)
            unjudged = frozenset()
        rest = [field for field in _inferable(ctx, open_) if field.name not in local]
        earlier = await _recollect(ctx, rest, "", locale)
        return Candidates(
            earlier | local, unjudged, inferred=dict.fromkeys(earlier, 1.0)
        ), consulted
    candidates = reading.candidates | settled
    if not candidates and not reading.elsewhere and not sole and ctx.given and ctx.given.values:
        return Candidates(
            {f.name: local[f.name] for f in wanted if f.name in local and not is_judged(f)}
        ), False
    if not candidates and not reading.elsewhere and sole and sole.name in local:
        # A judged field's value has not been judged, so it is turned down and asked for again.
        unjudged = frozenset([sole.name] if is_judged(sole) else [])
        return Candidates({sole.name: local[sole.name]}, unjudged), False
    return replace(reading, candidates=candidates), False


async def _read_refusal(
    ctx: AgentContext,
    wanted: Sequence[Field],
    declined: Mapping[str, Json],
    text: str,
    locale: CustomerLocale,
) -> tuple[Candidates, bool]:
    """As `_read`, for the words after a no. They are no bare answer, since they may be a reason."""
    told = [field for field in extractable(ctx, wanted) if field.strategy != "pattern"]
    if not told:
        return Candidates(), False
    if (reading := await read_with_model(ctx, told, list(declined), text, locale)) is None:
        return Candidates(), True
    others = {
        name: value
        for name, value in reading.candidates.items()
        if name not in declined or fold(to_text(value)) != fold(to_text(declined[name]))
    }
    return replace(reading, candidates=others), False


def _is_bare(ctx: AgentContext, asked: Field, local: Mapping[str, Json], text: str) -> bool:
    """Whether the message is a value for the field asked and no more, which needs no model."""
    if (
        local.keys() != {asked.name}
        or is_free(asked)
        or is_judged(asked)
        or asked.strategy == "llm"
    ):
        return False
    if ctx.services.reads_bare_values(ctx.agent):
        return False
    mentions = mentions_in(ctx, text)
    spans = [mention.span for mention in mentions.of(asked, asked=True)]
    return len(spans) == 1 and is_filler(mentions.text.blanked(spans))


async def _read_locally(
    ctx: AgentContext, text: str, wanted: Sequence[Field], asked: Field | None
) -> LocalValues:
    """The agent's other fields take part, so that what is theirs goes to none that is wanted."""
    given = ctx.given if ctx.given and ctx.given.values is not None else Given(text)
    amends = ctx.step is not None and ctx.step.corrections and asked is not None
    if given.values is not None and not amends:
        return LocalValues(given.values, given.choices)
    fields = list({**ctx.agent.fields, **{field.name: field for field in wanted}}.values())
    mentions = mentions_in(ctx, text)
    subject = mentions.text.language.stems(ctx.agent.goal.source)
    expected = Expectation(
        asked=[asked.name] if asked else (),
        filled={f.name: value for f in fields if (value := value_of(ctx, f)) is not None},
        preferred=[field.name for field in wanted],
        topic=subject,
        subject=subject,
        acts_unasked=acts_unasked(ctx.services, ctx.agent),
    )
    found = await compute(fields, partial(read_locally, mentions, fields, expected), text)
    return LocalValues(found.values | (given.values or {}), found.choices)


def _inferable(ctx: AgentContext, fields: Iterable[Field]) -> list[Field]:
    state = ctx.thread.progress.gather
    return [
        field
        for field in fields
        if field.infer
        and takes_answers(ctx.agent, field.name)
        and value_of(ctx, field) is None
        and field.name not in (*state.inferred, *state.declined)
    ]


async def _recollect(
    ctx: AgentContext, fields: Sequence[Field], text: str, locale: CustomerLocale
) -> dict[str, Json]:
    """What can be spotted in the customer's earlier messages and `text`; the latest wins."""
    history = ctx.thread.history[-ctx.window :] if ctx.window and fields else []
    found: dict[str, Json] = {}
    for message in filter(None, [*(s.text for s in history if s.role == "user"), text]):
        mentions = Mentions(locale.text(message), locale)
        work = partial(read_locally, mentions, fields, Expectation())
        found |= (await compute(fields, work, message)).values
    return found
