"""What a reader knows of each thing that an agent can be asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, cast

from fanfold.abl.expressions.values import has_value
from fanfold.abl.program import Field, Route
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.acting import acts_unasked, has_side_effects
from fanfold.conversation.gather.scoring import Expectation
from fanfold.conversation.language import Language
from fanfold.conversation.language.text import Clause, Span, Text
from fanfold.conversation.routing.catalog import categories, purpose
from fanfold.conversation.routing.guards import routes_for
from fanfold.conversation.routing.values import Slot, is_detour, slots_of

_MOST_EXAMPLES = 50

Mood: TypeAlias = Literal["wish", "inquiry", "statement"]


@dataclass(frozen=True, slots=True)
class IntentProfile:
    """The cues for an intent.

    `topic` has the stems of its description and examples, and `subject` those of the first alone.
    One that `acts_unasked` has a side effect that nobody is asked to approve. `moods` are those of
    its examples.
    """

    slots: Sequence[Slot]
    topic: frozenset[str]
    subject: frozenset[str]
    acts: bool
    acts_unasked: bool
    moods: frozenset[Mood]
    example_count: int

    @property
    def fields(self) -> list[Field]:
        return [slot.field for slot in self.slots]

    def expectation(self, rivals: Sequence[Field] = ()) -> Expectation:
        first = [slot.name for slot in self.slots if not slot.later]
        return Expectation(
            (), {}, first, self.topic, self.subject, rivals, self.acts_unasked, self.acts
        )


def intent_profiles(ctx: AgentContext, language: Language) -> dict[str, IntentProfile]:
    """Return profiles by intent, or by target for an agent that declares none.

    A flow takes no requests.
    """
    detector = ctx.services.detectors.get(ctx.agent.name)
    intents = detector.intents if detector and ctx.agent.flow is None else ()
    thread = ctx.thread  # which of its names are set decides what the customer may fill
    names = tuple((name, has_value(value)) for name, value in thread.variables.items())
    key = "profiles", thread.agent, language, names, tuple(thread.locked)
    if key not in ctx.routing.memo:
        ctx.routing.memo[key] = {
            each.name: profile_for(ctx, routes_for(ctx.agent, each.name), each.name, language)
            for each in intents
        }
    return cast(dict[str, IntentProfile], ctx.routing.memo[key])


def profile_for(
    ctx: AgentContext, routes: Sequence[Route], intent: str | None, language: Language
) -> IntentProfile:
    routes = tuple(route for route in routes if not is_detour(route))
    described = ctx.services.derive(
        ("profile", ctx.agent.name, routes, intent, language),
        lambda: _describe(ctx, routes, intent, language),
    )
    return IntentProfile(slots_of(ctx, routes), *described)


def mood_of(text: Text, span: Span) -> Mood:
    """Return the grammatical mood.

    Words with no verb, such as "a table for two", count as a wish.
    """
    clauses = [each for each in text.clauses_in(span) if not (each.opener or each.fragment)]
    asking = [each for each in clauses if each.asks]
    if asking:
        return "inquiry" if all(map(text.asks_for_a_fact, asking)) else "wish"
    states = (
        text.language.cues("clauses.subjects").match(each.plain)
        or text.language.has("clauses.finite", each.plain)
        for each in clauses
    )
    return "statement" if clauses and all(states) else "wish"


def is_no_order(text: Text, span: Span, profile: IntentProfile | None) -> bool:
    """Whether the words only ask about, or remark on, what would be done with no approval.

    An intent's examples may show that it is asked for so: "I have lost my card".
    """
    if profile is None or not profile.acts_unasked:
        return False
    mood, words = mood_of(text, span), text.plain_in(span)
    if mood == "wish" or mood in profile.moods:
        return False
    return mood == "inquiry" or not (
        text.language.has("clauses.troubles", words)
        or text.language.has("values.follow_ups", words)
        or text.is_correction(text.clauses)
        or (
            len(text.language.stems(words) & profile.subject) > 1
            and not text.language.has("clauses.overdue", words)
        )
    )


def identifiers(profiles: Iterable[IntentProfile]) -> list[Field]:
    """Return one field for each pattern that the profiles know."""
    fields = (field for profile in profiles for field in profile.fields)
    return list({field.pattern.source: field for field in fields if field.pattern}.values())


def asks_for_person(clause: Clause, language: Language) -> bool:
    return language.has("people.asks", clause.plain) and not (
        clause.refuses or language.has("people.not_asks", clause.plain)
    )


def _describe(
    ctx: AgentContext, routes: Sequence[Route], intent: str | None, language: Language
) -> tuple[frozenset[str], frozenset[str], bool, bool, frozenset[Mood], int]:
    services, detector = ctx.services, ctx.services.detectors.get(ctx.agent.name)
    names = {
        intent,
        *(r.target for r in routes),
        *(c for r in routes for c in categories(r) if intent is None),
    }
    taught = [each for each in (detector.intents if detector else ()) if each.name in names]
    targets = [agent for r in routes if (agent := services.program.agents.get(r.target))]
    about = [text for each in taught for text in (each.name, each.description)]
    about += [*map(purpose, routes), *(f"{agent.name} {agent.goal.source}" for agent in targets)]
    subject = language.stems(" ".join(about).replace("_", " "))
    examples = [text for each in taught for text in each.examples[:_MOST_EXAMPLES]]
    acts = any(
        tool.needs_confirmation or has_side_effects(services, agent, tool.name)
        for agent in targets
        for tool in agent.tools.values()
    )
    unasked = any(acts_unasked(services, agent) for agent in targets)
    texts = (Text(example, language) for example in examples)
    moods = frozenset(mood_of(text, text.whole) for text in texts)
    topic = subject | language.stems(" ".join(examples))
    return topic, subject, acts, unasked, moods, len(examples)
