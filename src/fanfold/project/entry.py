"""The agent that a customer's message reaches first."""

from pathlib import Path

from fanfold.abl import Diagnostic, diagnostic
from fanfold.abl.program import Agent, Program
from fanfold.abl.record import Position
from fanfold.settings.reader import suggestion
from fanfold.settings.source import read_source


def find_entry(program: Program, named: str | None) -> str | None:
    """`named`, or else the one supervisor, or the one agent, that nothing routes to."""
    if named is not None:
        return named if named in program.agents else None
    candidates = _candidates(program)
    return candidates[0].name if len(candidates) == 1 else None


def entry_fault(program: Program, named: str | None, folder: Path) -> Diagnostic:
    """The diagnostic that says why `find_entry` found no agent."""
    if not program.agents:
        message = "this folder has no agents, and no pipelines.py"
        fix = "put .abl files under agents/, or start a project with `fanfold new`"
        return diagnostic("FF_NO_AGENTS", Position(str(folder)), message, fix)
    if named is not None:
        source = read_source(folder)
        at = Position(source.name, source.line_of(("entry",)) or 1)
        message = f"`entry` names the unknown agent `{named}`"
        return diagnostic("FF_NO_ENTRY", at, message, suggestion(named, program.agents))
    candidates = _candidates(program)
    names = ", ".join(agent.name for agent in candidates[:8]) + (", …" if candidates[8:] else "")
    message = f"a conversation could start at any of {names}"
    fix = f'choose one in fanfold.toml, such as: entry = "{candidates[0].name}"'
    return diagnostic("FF_AMBIGUOUS_ENTRY", candidates[0].at, message, fix)


def _candidates(program: Program) -> list[Agent]:
    """Specialists often route back to their supervisor, which is the entry all the same."""
    agents = list(program.agents.values())
    targets = {
        route.target for agent in agents for route in agent.routes if route.target != agent.name
    }
    unrouted = [agent for agent in agents if agent.name not in targets]
    supervisors = [agent for agent in agents if agent.supervisor]
    return (
        [agent for agent in unrouted if agent.supervisor]
        or [agent for agent in unrouted if agent.routes or not supervisors]
        or supervisors
        or agents
    )
