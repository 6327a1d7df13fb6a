"""Input guardrails on text that no agent reads, but that is stored or goes to a person."""

from collections.abc import Collection
from dataclasses import replace

from fanfold.conversation.context import AgentContext
from fanfold.conversation.rules.guardrails import (
    GuardrailTest,
    guardrail_tests,
    hide_unjudged,
    run_tests,
)
from fanfold.conversation.rules.verdicts import Passed
from fanfold.conversation.state.thread import State, Thread


def note_guards(ctx: AgentContext, state: State) -> None:
    """Keep the names of the agents with guardrails that have had a part in the conversation."""
    threads = [
        each for thread in ctx.thread.walk() for each in (thread, *thread.agenda.parked.values())
    ]
    names = [
        *state.guards,
        *(name for thread in threads for name in (*thread.came_from, thread.agent)),
        *(request.target for request in ctx.ledger),
        ctx.thread.escalation.agent if ctx.thread.escalation else None,
    ]
    agents = ctx.services.program.agents
    state.guards = [
        name for name in dict.fromkeys(names) if name and name in agents and agents[name].guardrails
    ]


async def screen_unread(ctx: AgentContext, agents: Collection[str], text: str) -> str | None:
    """Hide what these agents' guardrails take out. What is left, or None if one blocks it."""
    verdict = await run_tests(_tests(ctx, agents, for_person=False), text)
    return str(verdict.content) if isinstance(verdict, Passed) else None


async def screen_for_person(ctx: AgentContext, agents: Collection[str]) -> None:
    """Hide what these agents' guardrails take out of the message. None keeps it from the person."""
    if ctx.turn_input:
        await run_tests(_tests(ctx, agents, for_person=True), ctx.turn_input)
    ctx.screened.update(agents)


def hide_unscreened(ctx: AgentContext, agents: Collection[str], *, for_person: bool) -> None:
    """Hide a message whose turn is cut short before these agents' guardrails have all had it."""
    if ctx.turn_input:
        left = [name for name in agents if name not in ctx.screened]
        hide_unjudged(_tests(ctx, left, for_person=for_person), ctx.turn_input)


def _tests(ctx: AgentContext, agents: Collection[str], *, for_person: bool) -> list[GuardrailTest]:
    threads = {name: Thread(agent=name) for name in agents}
    threads |= {each.agent: each for each in ctx.thread.walk() if each.agent in threads}
    return [
        replace(test, for_person=for_person)
        for thread in threads.values()
        for test in guardrail_tests(replace(ctx, thread=thread), "input")
        if test.rail.action != "warn"
    ]
