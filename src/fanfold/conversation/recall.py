"""`recall` rules: what an agent loads, or tells its model, when something happens."""

from collections.abc import Iterable

from fanfold.abl.expressions.compiled import Template
from fanfold.abl.expressions.values import set_path
from fanfold.abl.program import Recall
from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.thread import Task


def recall_on(ctx: AgentContext, *events: str) -> None:
    """Run the agent's rules for any of these events, such as `step:enter:pay`."""
    for rule in ctx.agent.memory.recall:
        if event := next((each for each in events if rule.fires_on(each)), None):
            _run(ctx, rule, event)


def recall_before(ctx: AgentContext, tasks: Iterable[Task]) -> None:
    """Run the recall rules for the children that are about to start."""
    if ctx.agent.memory.recall:
        starting = (task for task in tasks if task.to.kind != "flow")
        names = [task.to.target for task in starting if not task.requests[0].refusal]
        recall_on(ctx, *(f"agent:{name}:before" for name in names))


def instructions(ctx: AgentContext) -> list[Template]:
    """Return the instructions of the rules that have run."""
    recalled = ctx.thread.progress.rules.instructions
    written = (rule.instruction for rule in ctx.agent.memory.recall if rule.instruction)
    return list({each.source: each for each in written if each.source in recalled}.values())


def _run(ctx: AgentContext, rule: Recall, event: str) -> None:
    facts, declared, loaded = ctx.services.program.facts, ctx.agent.memory.persistent, []
    for path in rule.loads(facts):
        item = declared.get(path) or facts[path]
        if item.access != "write" and (value := ctx.remembered.get(item.key)) is not None:
            loaded.append(path)
            if path not in declared:  # which is loaded already, and may have been written since
                set_path(ctx.thread.variables, path, value)
    recalled = ctx.thread.progress.rules.instructions
    if rule.instruction is not None and rule.instruction.source not in recalled:
        recalled.append(rule.instruction.source)
    ctx.trace(events.memory_recall, on=event, loaded=loaded, instructs=rule.instruction is not None)
