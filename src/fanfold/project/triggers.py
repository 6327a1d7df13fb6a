"""Whether the escalation triggers on an intent can fire with no model."""

from collections.abc import Iterator

from fanfold.abl import Diagnostic, diagnostic
from fanfold.abl.program import Program
from fanfold.conversation.language import language_of
from fanfold.conversation.routing.catalog import categories, person_intent, trigger_categories


def trigger_faults(program: Program) -> Iterator[Diagnostic]:
    """The compiler tells of a category that is missing from the INTENTS of an agent with routes."""
    for agent in program.agents.values():
        if agent.execution.model or (agent.intents and agent.routes):
            continue
        if not (tested := trigger_categories(agent)):
            continue
        found = {person_intent(agent, language_of("en")), *agent.nlu_categories}
        found.update(name for route in agent.routes for name in (route.target, *categories(route)))
        why, fix = "it is not among the agent's INTENTS", "list it there, with the other intents"
        if not agent.routes:
            why, fix = (
                "the agent has no routes",
                "move the trigger to its supervisor, or set a model",
            )
        for name in dict.fromkeys(name for name in tested if name not in found):
            message = f"with no model, the escalation trigger on `{name}` never fires, as {why}"
            yield diagnostic("FF_TRIGGER_NOT_DETECTED", agent.at, message, fix)
