"""A project with a scenario's mocks in place of its tools, models and detector."""

import json
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from fanfold.abl.program import Agent
from fanfold.conversation.language import plain
from fanfold.conversation.routing.catalog import local_intents
from fanfold.conversation.services import Services
from fanfold.engine.errors import SettingsError
from fanfold.engine.store import Store
from fanfold.intents.local import LocalDetector
from fanfold.intents.request import DetectedRequest, Detection, Intent, Ranking
from fanfold.models.protocol import Model, Prompt
from fanfold.models.registry import Models
from fanfold.project.folder import Folder, load_folder
from fanfold.project.hosted import HostedProject
from fanfold.settings.reader import suggestion
from fanfold.testing.model import ScriptedModel
from fanfold.testing.scenarios.cases import ScenarioCase
from fanfold.testing.scenarios.document import ScenarioError
from fanfold.testing.scenarios.schema import ScenarioTurn, ScriptedAnswer
from fanfold.testing.scenarios.tool_mocks import ToolMocks
from fanfold.testing.script import delayed, http_error, tool_call
from fanfold.tools.bindings import RemoteAgentConfig

CLASSIFIER = "classifier"
SIDE_CALLS = ("fields", "guardrail", "answers", "digression")


class MockedProject:
    """A project under test. `faults` lists what the scenario needed and did not give."""

    def __init__(
        self, path: Path, case: ScenarioCase, store: Store, real_model: str | None
    ) -> None:
        self._case, scenario = case, case.scenario
        self._scripts = {name: deque(answers) for name, answers in (scenario.model or {}).items()}
        self.faults: list[str] = []
        self.tools = ToolMocks(case, self.faults.append)
        self.turn: ScenarioTurn | None = None
        scripted = scenario.model is not None or real_model is None
        model = real_model if not scripted else scenario.model and self._model(CLASSIFIER)
        if scripted and scenario.settings.get("model") == "":
            model = None
        pipeline = scenario.settings.get("pipeline", {})
        if scripted and isinstance(pipeline, dict):  # anything else is refused on loading
            alone = not model and CLASSIFIER in self._scripts
            pipeline = pipeline | {"model": self._model(CLASSIFIER) if alone else ""}
        forced = {"model": model or "", "pipeline": pipeline, "store": store}
        folder = _load(path, case, forced)
        here = replace(folder.settings.cluster, temporal=None)
        folder = replace(folder, settings=replace(folder.settings, cluster=here))
        away = {r.target for a in folder.program.agents.values() for r in a.routes if r.remote}
        nowhere = dict.fromkeys(away, RemoteAgentConfig(url="scenario:"))
        folder = replace(folder, settings=replace(folder.settings, remotes=nowhere))
        if scripted:
            folder = replace(folder, models=_OneModel(self._model(CLASSIFIER)))
        self.project = HostedProject(folder, scripted=scripted)
        services = self.project.services
        self._check_names(services)
        mocked: dict[str, Any] = {
            "tools": {
                name: {
                    t: self.tools.tool(services, agent.tools[t], tool) for t, tool in tools.items()
                }
                for name, tools in services.tools.items()
                for agent in [services.program.agents[name]]
            },
            "connections": {
                n: self.tools.connection(n, c) for n, c in services.connections.items()
            },
            "lookup_tables": {
                agent: {name: self.tools.table(table) for name, table in tables.items()}
                for agent, tables in services.lookup_tables.items()
            },
            "detectors": {
                name: cast(LocalDetector, _Detector(self, real, scenario.turns))
                for name, real in services.detectors.items()
            },
        }
        self.services = _Scripted(
            **vars(services) | mocked,
            model=self._model if scripted else None,
            speakers=list(self._scripts),
            strict=scenario.strict,
        )
        self.project.turns.services = self.services
        self.project.turns.sends_late = False  # or a scenario's calls would depend on the clock

    def unused(self) -> list[str]:
        return [
            f"{self._case.at('model', name)}: {len(left)} of the answers for `{name}` went unused"
            for name, left in self._scripts.items()
            if left
        ]

    def _check_names(self, services: Services) -> None:
        agents, scenario = services.program.agents, self._case.scenario
        tools = {*services.connections, *(name for a in agents.values() for name in a.tools)}
        tools.update(name for tables in services.lookup_tables.values() for name in tables)
        speakers = [CLASSIFIER, *agents, *(f"{a}.{side}" for a in agents for side in SIDE_CALLS)]
        self._refuse_unknown(scenario.tools, tools, "tools")
        self._refuse_unknown(scenario.model or (), speakers, "model")
        intents = {i.name for a in agents.values() for i in local_intents(a, services.program)}
        for index, turn in enumerate(scenario.turns):
            detected = [each.intent for each in turn.detect or () if each.intent is not None]
            self._refuse_unknown(detected, intents, "turns", index, "detect")
            self._refuse_unknown(turn.expect.calls, tools, "turns", index, "expect", "calls")

    def _refuse_unknown(self, names: Iterable[str], known: Iterable[str], *key: str | int) -> None:
        known = sorted(known)
        for name in (name for name in names if name not in known):
            place = self._case.at(*key, name)
            raise ScenarioError(f"{place}: the project has no `{name}`; {suggestion(name, known)}")

    def _model(self, speaker: str) -> Model:
        return ScriptedModel(partial(self._answer, speaker))

    def _answer(self, speaker: str, prompt: Prompt) -> Any:
        if prompt.output is not None and speaker != CLASSIFIER:
            call = prompt.output.name
            speaker = f"{speaker}.{call}" if call in SIDE_CALLS else CLASSIFIER
        unscripted = speaker.endswith(".fields") and speaker not in self._scripts
        if unscripted or (speaker.endswith(".answers") and not self._reads(speaker, prompt)):
            return "{}"  # which leaves the message to the local reading
        if not self._scripts.get(speaker):
            self.faults.append(
                f"{self._case.at('model')}: `model` has no answer left for {speaker}"
            )
            return http_error(400, "the scenario has no answer left")
        answer = self._scripts[speaker].popleft()
        return delayed(answer.delay, _scripted(answer))

    def _reads(self, speaker: str, prompt: Prompt) -> bool:
        """Whether the next scripted reading is of this message: it quotes no other."""
        if not (script := self._scripts.get(speaker)):
            return False
        if self._case.scenario.strict:
            return True
        data = script[0].data if isinstance(script[0].data, dict) else {}
        moves = [move for each in data.values() if isinstance(each, list) for move in each]
        quotes = [plain(str(move.get("text", ""))) for move in moves if isinstance(move, dict)]
        return not quotes or any(quote in plain(prompt.messages[-1].text) for quote in quotes)


def _load(path: Path, case: ScenarioCase, forced: dict[str, Any]) -> Folder:
    """A fault in the scenario's own `settings` is told with its line."""
    try:
        return load_folder(path, case.scenario.settings | forced)
    except SettingsError as error:
        if not case.scenario.settings:
            raise
        place, told = case.at("settings"), re.sub(r"(?m)^settings: ", "", str(error))
        raise ScenarioError("\n".join(f"{place}: {line}" for line in told.splitlines())) from None


def _scripted(answer: ScriptedAnswer) -> Any:
    if answer.error is not None:
        return http_error(answer.error)
    if answer.calls:
        return [answer.text, *(tool_call(call.tool, **call.arguments) for call in answer.calls)]
    return answer.text if answer.data is None else json.dumps(answer.data)


class _OneModel(Models):
    """Whatever model a project names, it gets this one, and needs no key."""

    def __init__(self, model: Model) -> None:
        super().__init__({})
        self._model = model

    def get(self, name: str | Model) -> Model:
        return self._model

    def check(self, name: str | Model) -> None:
        pass


@dataclass(frozen=True)
class _Scripted(Services):
    """Each agent has a script of its own, so the order in which branches run does not matter."""

    model: Callable[[str], Model] | None = field(default=None, kw_only=True)
    speakers: Collection[str] = field(default=(), kw_only=True)
    strict: bool = field(default=False, kw_only=True)

    def reads_bare_values(self, agent: Agent) -> bool:
        """A script of an agent's fields has an answer for every message, unless it is strict."""
        return not self.strict and f"{agent.name}.fields" in self.speakers

    def judges_guardrails(self, agent: Agent) -> bool:
        return self.model is None or f"{agent.name}.guardrail" in self.speakers

    def asks_early(self) -> bool:
        """A reply that is thrown away would use up a line of the script."""
        return False

    def model_for(self, agent: Agent) -> Model | None:
        usual = super().model_for(agent)
        return usual if usual is None or self.model is None else self.model(agent.name)


class _Detector:
    """The real detector, except in a turn that says what is detected."""

    def __init__(
        self, owner: MockedProject, real: LocalDetector, turns: Iterable[ScenarioTurn]
    ) -> None:
        self._owner, self._real = owner, real
        self.readings_for = real.readings_for
        self._needed = any(
            turn.detect is None and not (turn.start or turn.person or turn.resolve)
            for turn in turns
        )

    def load(self) -> None:
        if self._needed:
            self._real.load()

    @property
    def intents(self) -> Sequence[Intent]:
        return self._real.intents

    @property
    def scripted(self) -> bool:
        return self._owner.turn is not None and self._owner.turn.detect is not None

    def rank(self, text: str) -> Ranking:
        turn = self._owner.turn
        if turn is None or turn.detect is None:
            return self._real.rank(text)
        words = set(plain(text).split())
        shared = [(len(words & set(plain(e.text or text).split())), e) for e in turn.detect]
        count, best = max(shared, key=lambda pair: pair[0], default=(0, None))
        if not count or best is None or best.intent is None:
            return Ranking({}, 0.0)
        return Ranking({best.intent: 1.0}, best.confidence)

    def detect(self, text: str) -> Detection:
        turn = self._owner.turn
        if turn is None or turn.detect is None:
            return self._real.detect(text)
        requests = tuple(
            DetectedRequest(
                each.text or text, each.intent, each.confidence, needs=tuple(each.needs)
            )
            for each in turn.detect
        )
        return Detection(requests, turn.relationship, "local", sure=True)
