"""A folder of agents, loaded and ready for conversations."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike, fspath
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from fanfold.common.suggestions import closest_match
from fanfold.conversation.agent_step import AgentStep
from fanfold.conversation.credentials import encrypt_exposed
from fanfold.conversation.delivery import mark_delivered
from fanfold.conversation.handle import Conversation
from fanfold.conversation.locales import Locales
from fanfold.conversation.result import Turn
from fanfold.conversation.routing.catalog import local_intents
from fanfold.conversation.runner import TurnRunner
from fanfold.conversation.services import Services
from fanfold.engine.codec import dumps
from fanfold.engine.errors import RunNotFound, SettingsError
from fanfold.engine.labels import Label
from fanfold.intents.label_feed import LabelFeed
from fanfold.intents.local import LocalDetector
from fanfold.project import labelling
from fanfold.project.folder import Folder, load_folder
from fanfold.project.learning.novel_lines import novel_lines
from fanfold.project.libraries import encoder_of
from fanfold.settings.dispatchers import dispatcher_for, left_behind
from fanfold.settings.projects import own_part
from fanfold.stores.urls import open_store

if TYPE_CHECKING:
    from fanfold.pipelines.composition import Composable


class Project:
    """Use it with `async with`, or call `aclose()`."""

    def __init__(self, folder: Folder, *, served: bool = False, scripted: bool = False) -> None:
        self._folder = folder
        services = replace(
            services_of(folder), called_back=served and bool(folder.settings.public_url)
        )
        model = folder.settings.model
        origin = {"project": str(folder.path), "model": model if isinstance(model, str) else None}
        dispatcher = dispatcher_for(folder.settings, services.store, folder.path)
        self._turns = TurnRunner(services, dispatcher, dumps(origin))
        if not scripted:
            _check_judges(services)
        self.warnings = (*folder.warnings, *_check_models(services))
        """What will not work as written, such as a tool that nothing binds."""

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        tools: Mapping[str, Callable[..., Any]] | None = None,
        connections: Mapping[str, Callable[..., Any]] | None = None,
        **settings: Any,
    ) -> Self:
        """Read and check a project, and bind its tools. Each of its `warnings` is also issued.

        `settings` are keys of `fanfold.toml`, and beat the file; `model` may be a model object.
        `tools` and escalation `connections` beat those of the same name in `tools.py`.
        Raises `FanfoldError`, whose text names the file, the line and the fix.
        """
        project = cls(load_folder(fspath(path), settings, tools=tools, connections=connections))
        given = {"model=": settings.get("model"), "tools=": tools, "connections=": connections}
        for warning in (*project.warnings, *left_behind(project._folder.settings, given)):
            warnings.warn(warning, stacklevel=2)
        return project

    def conversation(
        self,
        id: str | None = None,
        *,
        user_id: str | None = None,
        channel: str | None = None,
        context: Mapping[str, Any] | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> Conversation:
        """A new conversation, or the stored one of this id.

        No model, flow or customer can change `user_id`, `channel` or `context`. `variables` are
        written to the agent in charge at the next turn.
        """
        return Conversation(self._turns, id, user_id, channel, context, variables)

    def agent(self, name: str) -> "Composable":
        """One of the project's agents, as a step of a pipeline."""
        from fanfold.pipelines.interop import as_node

        agents = self._folder.program.agents
        if name not in agents:
            near = closest_match(name, agents)
            hint = f"did you mean {near!r}?" if near else f"it has {', '.join(agents)}"
            raise SettingsError(f"the project has no agent {name!r}; {hint}")
        return as_node(AgentStep(self._turns, name))

    async def resume(self, run_id: str) -> Turn:
        """Finish an interrupted turn, repeating nothing that had finished. One that has ended is
        returned as it is.
        """
        run = await self._turns.services.store.run(run_id)
        if run is None:
            raise RunNotFound(run_id)
        if run.spec.kind != "turn":
            raise SettingsError(f"run {run_id} is a pipeline's; resume it with its pipeline")
        if run.spec.name not in self._folder.program.agents:
            raise SettingsError(
                f"run {run_id} is a turn of {run.spec.name}, which {self._folder.path} does not "
                "have; name the project that it belongs to"
            )
        turn = await self._turns.take(run.spec, join=False)
        await mark_delivered(self._turns.services.store, run.spec)
        return turn

    async def forget(self, *, user_id: str | None = None, conversation: str | None = None) -> int:
        """Erase a customer's conversations, runs and memory, or one conversation with its runs.

        Returns the number of runs erased.
        """
        store = self._turns.services.store
        if user_id is not None and conversation is None:
            return await store.erase_user(user_id)
        if conversation is not None and user_id is None:
            return await store.erase_conversation(conversation)
        raise SettingsError("forget() takes either user_id or conversation")

    async def label(
        self, conversation: str, text: str, intents: Sequence[str], *, run: str | None = None
    ) -> Label:
        """Teach the local detector that a request's words ask for `intents`, which may be none.

        It holds in every process from the next turn on, until it is taken back or `conversation`
        is erased, and replaces any label of that conversation and text. `run` is the request's
        turn. Raises `SettingsError` for an unknown intent, a text with no words or one that
        plainly asks for a person, and `ConversationNotFound`.
        """
        return await labelling.add_label(self._turns.services, conversation, text, intents, run)

    async def unlabel(self, id: str) -> bool:
        """Take a label back. False if there is none of this id."""
        return await labelling.remove_label(self._turns.services, id)

    async def labels(self) -> list[Label]:
        """Oldest first, with sensitive values hidden."""
        return await labelling.list_labels(self._turns.services)

    async def aclose(self) -> None:
        """Close connections and the store. A turn that is still running is left to be resumed."""
        await self._turns.dispatcher.interrupt()
        await self._turns.outbox.aclose()
        await self._folder.aclose()
        await self._folder.models.aclose()
        await self._turns.services.store.aclose()

    async def __aenter__(self) -> Self:
        self._turns.wake_outbox()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, exc: BaseException | None, tb: TracebackType | None
    ) -> None:
        await self.aclose()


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


def _check_judges(services: Services) -> None:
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


def _check_models(services: Services) -> list[str]:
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
