"""Short ways to compile a piece of ABL."""

from textwrap import dedent

from fanfold.abl import compile_sources
from fanfold.abl.program import Env

HEADER = 'AGENT: Desk\nGOAL: "Answer questions"\n'


def compiled(text, **options):
    return compile_sources({"desk.abl": HEADER + dedent(text)}, **options)


def codes(text, **options):
    return [found.code for found in compiled(text, **options).diagnostics]


def agent(text, allow=()):
    """The agent `Desk` with these sections, which must give no error or warning but `allow`."""
    result = compiled(text, cross_references=False)
    faults = [d for d in result.diagnostics if d.severity != "note" and d.code not in allow]
    assert faults == []
    return result.program.agents["Desk"]


def step(text, before="", allow=()):
    """The step `start`, with these keys, in a flow that also has a step `next`."""
    keys = "".join(f"    {line}\n" for line in dedent(text).splitlines())
    flow = f"FLOW:\n  start:\n    REASONING: false\n{keys}  next:\n    REASONING: false\n"
    return agent(dedent(before) + "\n" + flow, allow).flow.steps["start"]


def value(source):
    return (
        compiled(f"ON_START:\n  SET: x = {source}").program.agents["Desk"].on_start.actions[0].value
    )


def condition(source):
    text = f"HANDOFF:\n  - TO: Desk\n    WHEN: {source}"
    return compiled(text).program.agents["Desk"].handoffs[0].when


def template(source):
    return compiled(f"PERSONA: |\n  {source}").program.agents["Desk"].persona


def assigned(actions, **variables):
    return {action.path: action.value.evaluate(Env(variables)) for action in actions}
