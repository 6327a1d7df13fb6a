"""Detection alone, by the means that the settings name. It runs no agent and stores nothing."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from fanfold.abl.expressions.env import Env
from fanfold.conversation.reading.detection import local_mode, subject_of
from fanfold.conversation.routing.catalog import local_intents
from fanfold.conversation.services import Services
from fanfold.engine.dispatch import Job, LocalDispatcher
from fanfold.engine.errors import FanfoldError, LimitExceeded, SettingsError
from fanfold.engine.fanout import NOT_STARTED, fan_out
from fanfold.engine.journal import Ending, RunSpec
from fanfold.engine.outcomes import Failure, StepFailed, Success
from fanfold.engine.run import Rules
from fanfold.engine.scope import Scope
from fanfold.engine.threads import in_thread
from fanfold.intents.classifier import classifier_prompt, read_reply
from fanfold.intents.request import Detection
from fanfold.models.calls import call_model
from fanfold.models.protocol import Model
from fanfold.stores.memory import MemoryStore


class DetectionRunner:
    """Finds requests as the entry agent would. With no INTENTS, its targets are the `intents`."""

    def __init__(self, services: Services) -> None:
        agent, self._settings = services.program.agents[services.entry], services.settings
        if not agent.routes:
            raise SettingsError(f"{agent.name} has no HANDOFF or DELEGATE, so it detects nothing")
        self.intents = local_intents(agent, services.program)
        subject = subject_of(agent, Env({}), wants_needs=False)
        self._subject = replace(subject, intents=self.intents)
        name, mode = self._settings.pipeline.model, local_mode(services, agent)
        model = services.model_for(agent) if name is None else services.models.get(name)
        self._model = None if mode == "local" else model
        self._local = services.detectors[agent.name] if mode or model is None else None
        self._scratch = MemoryStore()

    async def prepare(self) -> None:
        """Load the local detector, if it is used. Raises `EncoderError`."""
        if self._local is not None:
            await in_thread(self._local.load)

    def check(self, text: str, what: str = "a message") -> None:
        if len(text) > (limit := self._settings.limits.message_chars):
            raise LimitExceeded(f"{what} of {len(text):,} characters", "message_chars", limit)

    async def find(self, text: str) -> Detection:
        """Raises `FanfoldError` if the model gives no answer, which must not pass for a miss."""
        self.check(text)
        if self._local is not None:
            detection = await in_thread(partial(self._local.detect, text))
            if detection.sure or self._model is None:
                return detection
        assert self._model is not None
        return await self._ask(self._model, text)

    async def find_each(self, texts: Sequence[str], on_done: Callable[[], None]) -> list[Detection]:
        async def one(text: str) -> Detection:
            detection = await self.find(text)
            on_done()
            return detection

        limit = 1 if self._model is None else self._settings.runtime.max_model_calls
        outcomes = await fan_out(texts, one, limit=limit, stop_on_failure=True)
        for outcome in outcomes:
            if isinstance(outcome, Failure) and outcome is not NOT_STARTED:
                raise outcome.cause or FanfoldError(outcome.message)
        return [outcome.value for outcome in outcomes if isinstance(outcome, Success)]

    async def _ask(self, model: Model, text: str) -> Detection:
        """A model call is a step, so it gets a run of its own, which is erased at once."""
        found: list[Detection] = []
        prompt, timeout = classifier_prompt(self._subject, text), self._settings.pipeline.timeout

        async def body(scope: Scope) -> Ending:
            reply = await call_model(
                scope.child("model"), model, prompt, timeout=timeout, allow_partial=True
            )
            found.append(read_reply(reply, text))
            return Ending("completed", "null")

        spec = RunSpec(uuid.uuid4().hex, "pipeline", "detect", "null")
        rules = Rules(process_model_slots=self._settings.runtime.max_model_calls_total)
        try:
            dispatcher = LocalDispatcher(self._scratch, traced=False)
            await dispatcher.dispatch(Job(spec, body, rules=rules))
        except StepFailed as exc:
            raise FanfoldError(exc.failure.message) from exc
        await self._scratch.erase_run(spec.id)
        return found[0]
