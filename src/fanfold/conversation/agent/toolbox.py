"""What a model is offered in one reasoning pass, and the tool that writes variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fanfold.abl.expressions.judging import judge
from fanfold.abl.expressions.values import set_path, to_number
from fanfold.abl.program import Agent, Condition, Field, Step, Tool
from fanfold.conversation import events
from fanfold.conversation.agent.arguments import tool_spec
from fanfold.conversation.agent.routing_tools import routing_tools
from fanfold.conversation.agent.tool_filter import hidden_tools
from fanfold.conversation.agent.triggers import escalate_tool
from fanfold.conversation.context import AgentContext
from fanfold.conversation.gather.asking import briefing
from fanfold.conversation.gather.fields import missing, takes_answers
from fanfold.conversation.gather.schema import about, extractable, gather_tool
from fanfold.conversation.gather.storing import Extraction
from fanfold.conversation.llm import cut
from fanfold.conversation.prompts import HOW_TO_DOUBT, VALUES_CHARS
from fanfold.conversation.routing.child import SUMMARY
from fanfold.conversation.routing.tool_specs import routing_instructions
from fanfold.conversation.rules.sensitive import hide_values, masked
from fanfold.conversation.visibility import copies
from fanfold.models.protocol import ToolSpec

CONTEXT_TOOL = "__set_context__"
_HOW_TO_GATHER = (
    "Ask the customer for what is still needed, and to confirm what is not yet confirmed. If a "
    "value was just rejected, say why and ask again. Do not ask for a known value, unless the "
    "customer is speaking of another one."
)
_JSON_TYPES = {"string", "number", "integer", "boolean", "object"}
_SUPPLIED = {"input", "turn_input", "intent", "granted_memory"}

Schema = dict[str, Any]


def writable(ctx: AgentContext, step: Step | None) -> dict[str, Schema]:
    """What the model may write here: declared variables, and those that ending the work waits
    for. Gather fields have checks of their own, and what a tool or child reports is theirs to say.
    """
    agent, allowed = ctx.agent, step.context_updates if step else True
    memory, goals = agent.memory, _goals(agent, step)
    if allowed is False or (allowed is True and not (memory.session or memory.persistent or goals)):
        return {}
    declared = {name: _schema(each.type, each.description) for name, each in memory.session.items()}
    barred, access = {*agent.fields, *ctx.thread.locked, SUMMARY}, ctx.model_access
    if allowed is not True:
        listed = (name for name in allowed if name not in barred and access.may_write(name))
        return {name: declared.get(name, {}) for name in listed}
    for path, each in memory.persistent.items():
        if each.access == "read":
            barred.add(path)
        unit = f"(in {each.unit})" if each.unit else ""
        declared[path] = _schema(each.type, f"{each.description} {unit}".strip())
    barred.update(agent.reported_names - access.listed)
    taken = {*_SUPPLIED, *ctx.host, *agent.tools}
    awaited = [path for each in goals for path in each.paths if "." not in path]
    names: dict[str, Schema] = {name: {} for name in awaited if name not in taken}
    names |= declared
    return {name: names[name] for name in names if name not in barred and access.may_write(name)}


def context_tool(names: Mapping[str, Schema], fields: Sequence[Field]) -> ToolSpec:
    gathered = {field.name: {"description": about(field)} for field in fields}
    return ToolSpec(
        CONTEXT_TOOL,
        "Save values that you have learned or decided. Give only those that you are sure of.",
        {"type": "object", "properties": {**names, **gathered}},
    )


def write_context(ctx: AgentContext, names: Mapping[str, Schema], values: Mapping[str, Any]) -> str:
    """Store what may be stored, and say what became of the rest."""
    saved = [name for name in values if name in names]
    refused = [name for name in values if name not in names]
    for name in saved:
        value = values[name]
        if names[name].get("type") in ("number", "integer") and to_number(value) is not None:
            value = to_number(value)
        set_path(ctx.thread.variables, name, value)
    hide_values(ctx)
    ctx.trace(events.context_set, saved=saved, refused=refused)
    told = [f"Saved: {', '.join(saved)}."] if saved else []
    told += [f"Not saved, as you may not write them: {', '.join(refused)}."] if refused else []
    return " ".join(told)


def _schema(declared: str | None, description: str) -> Schema:
    kind = (declared or "").lower()
    schema: Schema = {"type": kind} if kind in _JSON_TYPES else {}
    return schema | ({"description": description} if description else {})


def _goals(agent: Agent, step: Step | None) -> list[Condition]:
    if step is None:
        return [rule.when for rule in agent.complete]
    return [step.exit_when] if step.exit_when else []


RETURN_TOOL = "__return_to_parent__"
_RETURN = ToolSpec(
    RETURN_TOOL,
    "Give the customer's latest message back to be routed afresh. Call it, and say nothing, when "
    "that message is about something outside your goal.",
    {"type": "object", "properties": {"reason": {"type": "string"}}},
)


@dataclass(slots=True)
class Toolbox:
    """The pass of a reasoning `step`, or of an agent with no flow.

    `extraction` is what the message gave for `fields`. If it `completes`, a COMPLETE rule may
    end the pass and replace its text.
    """

    ctx: AgentContext
    step: Step | None
    fields: Sequence[Field]
    extraction: Extraction | None = None
    completes: bool = True
    hidden: frozenset[str] = frozenset()
    """Its own tools that the model is not offered."""

    @property
    def gathers_inline(self) -> bool:
        return self.step is None and self.ctx.agent.execution.inline_gather and bool(self.fields)

    def rules(self) -> list[str]:
        """Return the system prompt's rules on the context, and on the results of its tools."""
        agent = self.ctx.agent
        return [
            routing_instructions(self.ctx),
            _HOW_TO_GATHER if self.fields else "",
            HOW_TO_DOUBT if agent.tools or agent.routes else "",
        ]

    def briefing(self) -> str:
        """Describe where gathering stands."""
        text = copies(self.ctx)(briefing(self.ctx, self.fields, self.extraction))
        return cut(masked(self.ctx, text), VALUES_CHARS)

    def own_tools(self) -> dict[str, Tool]:
        if not self.ctx.agent.tools:
            return {}
        asked = [field for field in self.fields if takes_answers(self.ctx.agent, field.name)]
        if self.gathers_inline and missing(self.ctx, asked):
            return {}
        allowed = self.step.available_tools if self.step else None
        agent, env = self.ctx.agent, self.ctx.env()
        hiding = (each for each in agent.profiles if each.hidden_tools)
        # A condition that cannot be judged hides them too.
        applying = (
            each for each in hiding if judge(each.when, env, needs_values=True) is not False
        )
        barred = {name for each in applying for name in each.hidden_tools}
        return {
            name: tool
            for name, tool in agent.tools.items()
            if (allowed is None or name in allowed) and name not in barred
        }

    async def filter_tools(self) -> None:
        """A step that lists its tools has chosen for itself."""
        if self.step is None or self.step.available_tools is None:
            self.hidden = await hidden_tools(self.ctx, self.ctx.agent.tools)

    def built_in(self) -> list[ToolSpec]:
        ctx, specs = self.ctx, []
        if self.gathers_inline:
            specs.append(gather_tool(ctx, self.fields))
        deciding = self.step is not None and self.step.context_updates is True
        fields = extractable(ctx, missing(ctx, self.fields)) if deciding else []
        if (names := writable(ctx, self.step)) or fields:
            specs.append(context_tool(names, fields))
        if escalate := escalate_tool(ctx):
            specs.append(escalate)
        if ctx.site.forwards and ctx.message is not None:
            specs.append(_RETURN)
        return specs

    def specs(self) -> list[ToolSpec]:
        offered = (tool for name, tool in self.own_tools().items() if name not in self.hidden)
        own = [tool_spec(self.ctx, tool) for tool in offered]
        return [*own, *routing_tools(self.ctx), *self.built_in()]
