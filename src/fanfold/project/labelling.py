"""Operators' labels: checking and storing them, and grouping requests that are to get one."""

import time
import uuid
from collections.abc import Sequence
from functools import partial

from fanfold.conversation.language import language_of
from fanfold.conversation.language.text import Text
from fanfold.conversation.reading.detection import local_mode
from fanfold.conversation.reading.profiles import asks_for_person
from fanfold.conversation.routing.catalog import person_intent, purpose
from fanfold.conversation.routing.guards import routes_for
from fanfold.conversation.services import Services
from fanfold.engine.errors import FanfoldError, LimitExceeded, SettingsError
from fanfold.engine.labels import Label, redacted
from fanfold.engine.redaction import scrub
from fanfold.engine.threads import in_thread
from fanfold.intents.labelled import has_words, wording_of
from fanfold.settings.reader import suggestion


class ConversationNotFound(FanfoldError, LookupError):
    """The project has no such conversation, or it was erased."""


def intent_choices(services: Services) -> dict[str, str]:
    """The intents that a label may name, with their descriptions: the entry agent's first."""
    names = sorted(services.detectors, key=lambda name: name != services.entry)
    choices: dict[str, str] = {}
    for intent in (each for name in names for each in services.detectors[name].intents):
        choices.setdefault(intent.name, intent.description)
    return choices


def uses_detector(services: Services) -> bool:
    """Whether any turn goes by the local detector. If not, labels and examples change nothing."""
    return any(local_mode(services, services.program.agents[name]) for name in services.detectors)


async def add_label(
    services: Services, conversation: str, text: str, intents: Sequence[str], run: str | None
) -> Label:
    names = tuple(dict.fromkeys([intents] if isinstance(intents, str) else intents))
    known = intent_choices(services)
    for name in names:
        if name not in known:
            fix = suggestion(name, known)
            raise SettingsError(f"the project has no intent {name!r:.80}; {fix}")
    if len(text) > (limit := services.settings.limits.message_chars):
        raise LimitExceeded(f"a label's text of {len(text):,} characters", "message_chars", limit)
    if not has_words(wording_of(text := scrub(text).strip())):
        raise SettingsError(
            "a label's text needs words; a number or a hidden value teaches nothing"
        )
    if uses_detector(services) and (clause := _call_for_person(services, text, names)):
        raise SettingsError(
            f"{clause!r:.80} asks for a person in so many words, which no label can change; "
            "skip it, or leave it out of the group"
        )
    store, label = (
        services.store,
        Label(uuid.uuid4().hex, conversation, run, text, names, time.time()),
    )
    if run is not None and not run.isprintable():
        raise SettingsError(f"{run!r:.80} is no run's id")
    if not conversation.isprintable() or (stored := await store.add_label(label)) is None:
        raise ConversationNotFound(f"no conversation {conversation!r:.80} in this store")
    await services.labels.refresh(store)
    return redacted(stored, await store.sensitive_in(conversation))


def _call_for_person(services: Services, text: str, intents: Sequence[str]) -> str | None:
    """A clause that a turn would take as a call for a person, though it is labelled otherwise.

    A turn lets it pass only for an intent that it speaks of, and only if it does not insist.
    """
    program = services.program
    for name, detector in services.detectors.items():
        agent = program.agents[name]
        own = [each for each in detector.intents if each.name in intents]
        language = language_of((agent.language or "en")[:2].lower())
        if not (own if intents else name == services.entry) or not local_mode(services, agent):
            continue
        if person_intent(agent, language) in intents or (said := Text(text, language)).is_long:
            continue
        routes = [route for each in own for route in routes_for(agent, each.name)]
        targets = filter(None, (program.agents.get(route.target) for route in routes))
        about = [f"{each.name} {each.description}" for each in own]
        about += [*map(purpose, routes), *(f"{each.name} {each.goal.source}" for each in targets)]
        subject = language.stems(" ".join(about).replace("_", " "))
        for clause in (each for each in said.clauses if asks_for_person(each, language)):
            insists = agent.escalation is not None and language.has("people.insists", clause.plain)
            if insists or subject.isdisjoint(language.stems(clause.plain)):
                return text[clause.start : clause.end]
    return None


async def remove_label(services: Services, label_id: str) -> bool:
    removed = label_id.isalnum() and await services.store.remove_label(label_id)
    await services.labels.refresh(services.store)
    return removed


async def list_labels(services: Services) -> list[Label]:
    labels = await services.store.labels()
    conversations = list({label.conversation for label in labels})
    sensitive = await services.store.sensitive_by_conversation(conversations)
    return [redacted(label, sensitive.get(label.conversation, ())) for label in labels]


async def group_texts(services: Services, texts: Sequence[str]) -> list[list[int]]:
    """The texts' indexes, grouped by likeness: the largest group first, and in each the commonest
    wording. It goes by meaning too if the project has loaded an encoder that suits its examples.
    """
    from fanfold.intents.grouping import group_by_likeness  # loads NumPy

    embeds = (detector.embed for detector in services.detectors.values())
    return await in_thread(partial(group_by_likeness, texts, next(filter(None, embeds), None)))
