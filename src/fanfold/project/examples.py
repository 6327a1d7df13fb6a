"""Whether `examples.jsonl` fits the agents that it teaches."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fanfold.abl import Diagnostic, diagnostic
from fanfold.abl.program import Agent, Program
from fanfold.abl.record import Position
from fanfold.intents.cases import Case
from fanfold.settings.reader import suggestion

_ENOUGH = 5


def example_faults(
    program: Program, examples: Sequence[Case], file: str, *, local: bool
) -> Iterator[Diagnostic]:
    """Report each unknown label once and, for the `local` detector, each ill-taught agent."""
    agents = program.agents.values()
    known = dict.fromkeys(label for agent in agents for label in _labels(agent))
    counts = Counter(label for case in examples for label in case.intents)
    first_lines = {label: case.line for case in reversed(examples) for label in case.intents}
    for label, count in counts.items():
        if label not in known:
            lines = "this line teaches" if count == 1 else f"its {count} lines teach"
            message = f"no agent has an intent `{label}`, so {lines} nothing"
            at = Position(file, first_lines[label])
            yield diagnostic("FF_UNKNOWN_EXAMPLE_INTENT", at, message, suggestion(label, known))
    alone = Counter(case.intents[0] for case in examples if len(case.intents) == 1)
    for agent in agents if local else ():
        few = [label for label in _labels(agent) if alone[label] < _ENOUGH]
        if few and (agent.supervisor or agent.intents):
            listed = ", ".join(f"{label} has {alone[label]}" for label in few)
            message = f"the local detector needs about {_ENOUGH} examples an intent: {listed}"
            fix = f'add lines such as {{"text": "…", "intents": ["{few[0]}"]}} to examples.jsonl'
            yield diagnostic("FF_FEW_EXAMPLES", agent.at, message, fix)


def _labels(agent: Agent) -> list[str]:
    """An agent with no INTENTS is taught with its targets' names."""
    names = [intent.name for intent in agent.intents] or [route.target for route in agent.routes]
    return list(dict.fromkeys(names))
