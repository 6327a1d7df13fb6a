"""Taking turns: one at a time in each conversation, an interrupted one first."""

import asyncio
import json
import logging
from collections.abc import Callable, Sequence
from functools import partial
from weakref import WeakValueDictionary

from fanfold.conversation.outbox import Outbox
from fanfold.conversation.reading.detection import local_mode
from fanfold.conversation.result import Turn, read_turn
from fanfold.conversation.services import Services
from fanfold.conversation.state.records import TurnInput
from fanfold.conversation.turn import turn_job
from fanfold.engine.dispatch import Dispatcher, Job
from fanfold.engine.errors import ChangedRun, ConversationBusy, RunAborted, RunBusy
from fanfold.engine.events import Event, Listener
from fanfold.engine.journal import UNDER_WAY, Behind, RunInfo, RunSpec
from fanfold.engine.secret_refs import for_display
from fanfold.engine.store import Store, read_events
from fanfold.engine.threads import in_thread
from fanfold.intents.errors import EncoderError

log = logging.getLogger("fanfold")

_POLL_SECONDS = 0.05


def message_of(spec: RunSpec) -> str:
    """The fingerprint of a turn's message."""
    return TurnInput.model_validate(for_display(spec.input)).fingerprint


def _is_from_person(spec: RunSpec) -> bool:
    return bool(json.loads(spec.input).get("type") == "human")


async def open_turns(store: Store, conversation: str) -> list[RunInfo]:
    """The turns that have not ended, oldest first."""
    return (await store.runs(conversation=conversation, status=UNDER_WAY))[::-1]


def refuse_other_message(spec: RunSpec, stored: RunSpec) -> None:
    if spec.input != stored.input and message_of(spec) != message_of(stored):
        raise ChangedRun(
            f"this message_id belongs to another message of conversation {spec.conversation}, so "
            "this one was not taken; send it with a new id"
        )


class TurnRunner:
    """Runs a project's turns.

    `origin` is stored with each run, and says how to load the project again.
    """

    def __init__(self, services: Services, dispatcher: Dispatcher, origin: str | None) -> None:
        self.services = services
        self.dispatcher = dispatcher
        self.origin = origin
        self._lines: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
        self._ready = False
        self.closed = False
        """Once set, a message that is still waiting for its turn is refused."""
        self.outbox = Outbox(lambda: self.services)
        self.sends_late = services.settings.cluster.temporal is None
        """Whether turns wake the outbox. In a cluster, only workers call connections."""

    def succeed(self, earlier: "TurnRunner") -> None:
        """Take the place of an earlier version of the project: its dispatcher, lines and outbox."""
        self.dispatcher, self._lines = earlier.dispatcher, earlier._lines
        self.outbox = earlier.outbox
        self.outbox.services = lambda: self.services

    def wake_outbox(self) -> None:
        if self.sends_late and not self.closed:
            self.outbox.wake()

    async def prepare(self) -> None:
        """Load the articles and the local detectors, so that no turn waits for them or fails."""
        services = self.services
        for name, detector in () if self._ready else services.detectors.items():
            if local_mode(services, services.program.agents[name]) is not None:
                await services.labels.refresh(services.store)
                await in_thread(detector.load)
        for name, library in () if self._ready else services.libraries.items():
            try:
                await in_thread(library.load)
            except EncoderError as error:  # a desk that routes by a model can do the rest
                log.warning("warning: [knowledge.%s] answers nothing: %s", name, error)
        self._ready = True

    async def take(
        self,
        spec: RunSpec,
        listeners: Sequence[Listener] = (),
        *,
        join: bool = True,
        attended: bool = True,
    ) -> Turn:
        """Execute a turn or, if it has ended already, return it again.

        Raises `ConversationBusy` if another is running, the settings say not to wait, and neither
        turn is a person's. If this very turn is running, `join` waits for its result; without it,
        that is `RunBusy`. Raises `ChangedRun` if the stored turn is another message's. Unless it
        is `attended`, the customer does not get the result.
        """
        await self.prepare()
        self.outbox.closed = False  # a project that is used again opens again
        heard: list[Event] = []
        watched = [*listeners, Listener(heard.append)]
        job = partial(turn_job, self.services, spec, attended=attended)
        try:
            if self._waits_in_line(spec):
                async with self._lines.setdefault(spec.conversation, asyncio.Lock()):
                    run = await self._execute(job, watched, wait=True, join=join)
            else:
                run = await self._execute(job, watched, wait=False, join=join)
        finally:
            self.wake_outbox()
        refuse_other_message(spec, run.spec)
        turn = read_turn(run, await self._events(run, heard))
        for event in () if heard else turn.events:
            for listener in listeners:
                listener.on_event(event)
        return turn

    def _waits_in_line(self, spec: RunSpec) -> bool:
        """Whether it does so here. A cluster keeps the line of `on_busy` itself, in the store."""
        settings = self.services.settings
        waits = settings.runtime.on_busy == "wait" and settings.cluster.temporal is None
        return waits or _is_from_person(spec)

    async def _events(self, run: RunInfo, heard: list[Event]) -> list[Event]:
        """Those heard will do if they are all, and no value has turned out to be sensitive."""
        store = self.services.store
        whole = heard and heard[-1].type == "run_end" and heard[-1].id == len(heard)
        if whole and (run.hid_nothing or not await store.sensitive(run.spec.id)):
            return heard
        return await read_events(store, run.spec.id)

    async def _execute(
        self, job: Callable[[], Job], listeners: Sequence[Listener], *, wait: bool, join: bool
    ) -> RunInfo:
        while True:
            if self.closed:
                raise RunAborted("the process stopped before this message's turn; send it again")
            try:
                ended = await self.dispatcher.dispatch(job(), listeners)
            except RunBusy:  # the same message, sent again: its one turn answers both
                if not join:
                    raise
                await asyncio.sleep(_POLL_SECONDS)
                continue
            except ConversationBusy:
                ahead = [] if wait else await self._turns_ahead(job().spec)
                if not all(map(_is_from_person, ahead)):
                    raise
                await asyncio.sleep(_POLL_SECONDS)
                continue
            if not isinstance(ended, Behind):
                return ended
            await self._finish_first(ended.run.spec)

    async def _turns_ahead(self, spec: RunSpec) -> list[RunSpec]:
        runs = await open_turns(self.services.store, spec.conversation or "")
        return [run.spec for run in runs if run.spec.id != spec.id]

    async def _finish_first(self, spec: RunSpec) -> None:
        try:
            await self.dispatcher.dispatch(turn_job(self.services, spec, attended=False))
        except (RunBusy, ConversationBusy):  # another process got there first
            return
