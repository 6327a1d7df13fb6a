"""What an agent can be asked for, as each detector and the customer are told it."""

from collections.abc import Sequence

from fanfold.abl.expressions.compiled import Template
from fanfold.abl.expressions.env import Env
from fanfold.abl.program import Agent, DelegateRoute, Program, Route
from fanfold.conversation.language import Language, plain
from fanfold.intents.cases import Case
from fanfold.intents.request import Intent

SMALL_TALK = {"greeting": "Says hello.", "farewell": "Says thanks or goodbye."}
PERSON = "escalation"
BUILT_IN = SMALL_TALK | {PERSON: "Asks for a person."}


def classifier_intents(agent: Agent) -> list[Intent]:
    """Return the declared intents, or else those that the routes test or describe, and the built-in
    ones.
    """
    if agent.intents:
        return [Intent(intent.name, intent.description) for intent in agent.intents]
    tested = {name: purpose(route) for route in agent.routes for name in categories(route)}
    prose: dict[str, list[str]] = {}
    for route in filter(is_prose, agent.routes):
        prose.setdefault(route.target, []).append((route.when and route.when.prose) or "")
    described = {target: _sentences(texts) for target, texts in prose.items()}
    triggers = dict.fromkeys(trigger_categories(agent), "")
    every = triggers | BUILT_IN | described | tested
    return [Intent(name, about) for name, about in every.items()]


def local_intents(agent: Agent, program: Program, examples: Sequence[Case] = ()) -> list[Intent]:
    """Return the declared intents, or else one for each target, with that target's examples."""
    described: dict[str, list[str]] = {
        intent.name: [intent.description] for intent in agent.intents
    }
    for route in () if agent.intents else agent.routes:
        target = program.agents.get(route.target)
        prose = route.when.prose if route.when else None
        about = [purpose(route), prose, _plain(target.goal) if target else None]
        described.setdefault(route.target, []).extend(filter(None, about))
    taught: dict[str, list[str]] = {}
    for case in examples:
        for name in case.intents:
            taught.setdefault(name, []).append(case.text)
    return [
        Intent(name, _sentences(about) or _words(name), tuple(taught.get(name, ())))
        for name, about in described.items()
    ]


def takes_fallback(agent: Agent) -> bool:
    """Whether it tries help articles for a request that fits no intent."""
    return agent.supervisor and bool(agent.routes) and agent.flow is None


def label(agent: Agent, program: Program, name: str) -> str:
    """Return a local intent's label in a menu."""
    about = [intent.description for intent in agent.intents if intent.name == name]
    about += [purpose(route) for route in agent.routes if route.target == name]
    if name in program.agents:
        about.append(_plain(program.agents[name].goal).partition("\n")[0])
    return next(filter(None, about), _words(name)).rstrip(".")


def categories(route: Route) -> tuple[str, ...]:
    return route.when.categories if route.when else ()


def is_prose(route: Route) -> bool:
    """Whether only words say which requests are for it."""
    return route.when is not None and route.when.prose is not None and not route.when.reads_intent


def trigger_categories(agent: Agent) -> list[str]:
    """The intents that the agent's escalation triggers test."""
    triggers = agent.escalation.triggers if agent.escalation else ()
    return [name for trigger in triggers for name in trigger.when.categories]


def person_intent(agent: Agent, language: Language) -> str | None:
    """The intent that stands for asking for a person, if a trigger or a route tests one."""
    about = {intent.name: intent.description for intent in agent.intents}
    by_trigger = trigger_categories(agent)
    by_route = [name for route in agent.routes for name in categories(route)]
    for name in (*by_trigger, *by_route):
        words, described = plain(name.replace("_", " ")), plain(about.get(name, ""))
        triggered = name in by_trigger and language.has("people.intents", described)
        if (
            language.has("people.intents", words)
            or triggered
            or language.has("people.asks", described)
        ):
            return name
    return None


def purpose(route: Route, env: Env | None = None) -> str:
    text = route.purpose if isinstance(route, DelegateRoute) else route.summary
    return "" if text is None else text.render(env or Env({})).strip()


def _plain(text: Template) -> str:
    return text.render(Env({})).strip()


def _sentences(texts: Sequence[str]) -> str:
    return " ".join(f"{text.rstrip('.')}." for text in dict.fromkeys(texts) if text)


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def result_names(agent: Agent) -> set[str]:
    """The variables that hold a whole result of one of the agent's delegates."""
    return {"delegate_result", *(delegate.use_result for delegate in agent.delegates)}
