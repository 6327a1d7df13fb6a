"""What a model is offered in one reasoning pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from fanfold.abl.program import Field, Step, Tool
from fanfold.conversation.activation import Activation
from fanfold.conversation.agents.arguments import tool_spec
from fanfold.conversation.agents.context_tool import context_tool, writable
from fanfold.conversation.agents.model import cut
from fanfold.conversation.agents.prompts import VALUES_CHARS
from fanfold.conversation.agents.triggers import escalate_tool
from fanfold.conversation.gather.asking import briefing
from fanfold.conversation.gather.fields import missing
from fanfold.conversation.gather.results import Extraction
from fanfold.conversation.gather.schema import gather_tool
from fanfold.conversation.rules.sensitive import masked
from fanfold.models.protocol import ToolSpec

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

    act: Activation
    step: Step | None
    fields: Sequence[Field]
    extraction: Extraction | None = None
    completes: bool = True

    @property
    def gathers_inline(self) -> bool:
        return self.step is None and self.act.agent.execution.inline_gather and bool(self.fields)

    def briefing(self) -> str:
        """Where gathering stands."""
        text = briefing(self.act, self.fields, self.extraction)
        return cut(masked(self.act, text), VALUES_CHARS)

    def own_tools(self) -> dict[str, Tool]:
        if self.gathers_inline and missing(self.act, self.fields):
            return {}
        allowed = self.step.available_tools if self.step else None
        tools = self.act.agent.tools
        return {name: tools[name] for name in tools if allowed is None or name in allowed}

    def built_in(self) -> list[ToolSpec]:
        act, specs = self.act, []
        if self.gathers_inline:
            specs.append(gather_tool(act, self.fields))
        deciding = self.step is not None and self.step.context_updates is True
        fields = missing(act, self.fields) if deciding else []
        if (names := writable(act, self.step)) or fields:
            specs.append(context_tool(names, fields))
        if escalate := escalate_tool(act):
            specs.append(escalate)
        if act.seat.forwards and act.message is not None:
            specs.append(_RETURN)
        return specs

    def specs(self) -> list[ToolSpec]:
        own = [tool_spec(self.act, tool) for tool in self.own_tools().values()]
        return [*own, *self.act.router.tools(), *self.built_in()]
