"""The services that a loaded folder's turns use, and the checks of their models."""

from dataclasses import replace
from functools import partial

from fanfold.conversation.credentials import encrypt_exposed
from fanfold.conversation.locales import Locales
from fanfold.conversation.routing.catalog import local_intents
from fanfold.conversation.services import Services
from fanfold.engine.errors import SettingsError
from fanfold.intents.label_feed import LabelFeed
from fanfold.intents.local import LocalDetector
from fanfold.project.folder import Folder
from fanfold.project.learning.novel_lines import novel_lines
from fanfold.project.libraries import encoder_of
from fanfold.settings.projects import own_part
from fanfold.stores.urls import open_store


def services_of(folder: Folder) -> Services:
    settings, program = folder.settings, folder.program
    unrelated = [case.text for case in folder.examples if not case.intents]
    detectors = {
        name: LocalDetector(
            local_intents(agent, program, folder.examples),
            encoder=encoder_of(folder.path, settings),
            unrelated=unrelated,
            settled=novel_lines(agent, program, folder.examples),
        )
        for name, agent in program.agents.items()
        if agent.routes
    }
    store = open_store(settings.store) if isinstance(settings.store, str) else settings.store
    folder.models.keep_keys()
    services = Services(
        program,
        folder.entry,
        settings,
        own_part(store, settings, folder.path),
        folder.models,
        folder.tools,
        folder.connections,
        detectors,
        Locales(folder.locales),
        labels=LabelFeed(detectors.values()),
        libraries=folder.libraries,
        encoder=encoder_of(folder.path, settings),
        lookup_tables=folder.lookup_tables,
    )
    return replace(services, store=services.store.encrypting(partial(encrypt_exposed, services)))


def check_judges(services: Services) -> None:
    """Refuse an `llm_check` that no model can judge, since it would stop all that it guards."""
    for agent in services.program.agents.values():
        rails = [rail for rail in agent.guardrails if rail.asks_a_model and rail.action != "warn"]
        if not rails:
            continue
        needs = (
            f"{agent.at.file}: the guardrail `{rails[0].name}` of {agent.name} has an llm_check, "
            "which only a model can judge"
        )
        if (model := agent.execution.model or services.settings.model) is None:
            raise SettingsError(
                f"{needs}, and none is set. Set one with --model, FANFOLD_MODEL, or `model` in "
                "fanfold.toml; or write a `check` in its place"
            )
        try:
            services.models.check(model)
        except SettingsError as error:
            raise SettingsError(f"{needs}, and {error}") from None


def check_models(services: Services) -> list[str]:
    """Refuse a model that every turn needs and that cannot be had. Of a specialist's, warn."""
    settings, agents = services.settings, services.program.agents
    classifier = settings.pipeline.model if settings.pipeline.enabled else None
    of_entry = agents[services.entry].execution.model if agents else None
    for name in (settings.model, classifier, of_entry):
        if name is not None:
            services.models.check(name)
    problems = []
    for agent in agents.values():
        for name in filter(None, (agent.execution.model, agent.execution.fallback_model)):
            try:
                services.models.check(name)
            except SettingsError as error:
                problems.append(f"{agent.at.file}: the model of {agent.name}: {error}")
    return problems
