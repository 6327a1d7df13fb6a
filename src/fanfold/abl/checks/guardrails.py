"""Guardrails whose model is asked about a value that it is not shown."""

import re
from collections.abc import Collection, Iterator

from fanfold.abl.expressions.paths import is_within
from fanfold.abl.program import Agent, Guardrail, ModelAccess
from fanfold.abl.sections.agent import AgentDraft

_NAME = re.compile(r"(\{\{\s*|`)?(\w+(?:\.\w+)*)")


def check_llm_checks(draft: AgentDraft, access: ModelAccess) -> None:
    agent, cx = draft.agent, draft.cx
    for rail, at in cx.llm_checks:
        if unseen := next(_unseen(agent, rail, access.hidden), None):
            message = f"`{rail.name}` cannot judge {unseen}, which is hidden from its model"
            cx.report("FF_BLIND_GUARDRAIL", at, message, "test the hidden value with a `check`")


def _unseen(agent: Agent, rail: Guardrail, hidden: Collection[str]) -> Iterator[str]:
    """A plain word may be prose, so it counts only as a name in the tool's data that is judged."""

    def is_hidden(path: str) -> bool:
        return any(is_within(path, each) for each in hidden)

    in_data: set[str] = set()
    for tool in agent.tools.values():
        if rail.kind == "tool_input":
            in_data.update(filter(is_hidden, tool.parameter_names))
        elif rail.kind == "tool_output" and is_hidden(tool.name):
            yield f"the result of `{tool.name}`"
        elif rail.kind == "tool_output":
            in_data.update(name for name in tool.result_names if is_hidden(f"{tool.name}.{name}"))
    for marked, name in _NAME.findall(rail.llm_check or ""):
        if name in in_data or ((marked or "_" in name or "." in name) and is_hidden(name)):
            yield f"`{name}`"
