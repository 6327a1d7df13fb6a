"""A folder of agents, loaded and ready for conversations."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from fanfold.common.suggestions import closest_match
from fanfold.conversation.agent_step import AgentStep
from fanfold.conversation.delivery import mark_delivered
from fanfold.conversation.handle import Conversation
from fanfold.conversation.result import Turn
from fanfold.conversation.runner import TurnRunner
from fanfold.engine.codec import dumps
from fanfold.engine.errors import RunNotFound, SettingsError
from fanfold.engine.labels import Label
from fanfold.project import labelling
from fanfold.project.folder import Folder, load_folder
from fanfold.project.services import check_judges, check_models, services_of
from fanfold.settings.dispatchers import dispatcher_for, left_behind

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
            check_judges(services)
        self.warnings = (*folder.warnings, *check_models(services))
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
