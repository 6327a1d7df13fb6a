"""A whole agent: its sections, read in the order that lets each refer to those before."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from fanfold.abl.lines import Line
from fanfold.abl.program import Agent, Profile, Respond, Template
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.shapes import block, pairs
from fanfold.abl.sections import documents, identity, intents, lifecycle, rules
from fanfold.abl.sections.bodies import action_handlers
from fanfold.abl.sections.calls import implied_tools
from fanfold.abl.sections.constraints import read_constraints
from fanfold.abl.sections.delegates import delegates
from fanfold.abl.sections.escalation import read_escalation
from fanfold.abl.sections.execution import read_execution
from fanfold.abl.sections.fields import read_entities
from fanfold.abl.sections.flow import lay_out, read_flow
from fanfold.abl.sections.gather import read_gather
from fanfold.abl.sections.handoffs import handoffs, read_return_handlers
from fanfold.abl.sections.lookup_tables import read_lookup_tables
from fanfold.abl.sections.memory import read_memory
from fanfold.abl.sections.profiles import read_profile
from fanfold.abl.sections.responses import read_templates, without_text
from fanfold.abl.sections.tools import read_tools

T = TypeVar("T")

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


class AgentDraft(NamedTuple):
    """An agent with what its checks need: the facts noted, and the lines of some settings."""

    agent: Agent
    cx: Context
    lines: Mapping[str, Line]


class AgentReader:
    def __init__(self, cx: Context, document: list[Line]) -> None:
        self.cx = cx
        self.header = document[0]
        self.sections = documents.sort_sections(cx, document[1:])
        self.values: dict[str, Any] = {}
        self.lines: dict[str, Line] = {}

    def read(
        self, load: Callable[[Line], None], profiles: Mapping[str, Profile | None]
    ) -> AgentDraft:
        """`load` imports a tool file; `profiles` are those that the agent may attach."""
        cx, name = self.cx, scalars.unquote(self.header.value)
        if not _NAME.fullmatch(name):
            help = "start with a letter, and use only unaccented letters, digits and `_`"
            cx.report("FF_SYNTAX", self.header.value_at, f"`{name}` cannot name an agent", help)
        layout = lay_out(cx, self.below("FLOW"))
        self.declarations()
        self.routes()
        cx.declares_tools = bool(self.sections["TOOLS"])
        read_tools(cx, self.below("TOOLS"), load, BlockValues())
        if self.sections["FLOW"]:
            self.values["flow"] = read_flow(cx, self.sections["FLOW"][0], layout)
        self.rules()
        self.identity(name)
        self.values["profiles"] = self.profiles(profiles)
        self.values["rich"] = self.rich()
        self.unsupported()
        tools = cx.tools | implied_tools(cx)
        self.values["written_names"] = frozenset(cx.writes)
        self.values["unpacked_tools"] = frozenset(cx.unpacked)
        agent = Agent(name=name, at=self.header.value_at, tools=tools, **self.values)
        return AgentDraft(agent, cx, self.lines)

    def below(self, section: str) -> list[Line]:
        """The lines of a section. A repeated one merges."""
        read = pairs if section in ("MULTI_INTENT", "BEHAVIOR", "EXECUTION") else block
        return [line for header in self.sections[section] for line in read(self.cx, header)]

    def each(self, section: str, read: Callable[[Context, Line], Iterable[T]]) -> tuple[T, ...]:
        return tuple(item for header in self.sections[section] for item in read(self.cx, header))

    def declarations(self) -> None:
        cx = self.cx
        read_templates(cx, self.below("TEMPLATES"))
        read_entities(cx, self.below("ENTITIES"))
        self.values.update(
            templates=cx.templates,
            entities=cx.entities,
            nlu_categories=intents.read_nlu(cx, self.below("NLU")),
            execution=read_execution(cx, self.below("EXECUTION")),
            memory=read_memory(cx, self.below("MEMORY")),
            gather=read_gather(cx, self.sections["GATHER"]),
            lookup_tables=read_lookup_tables(cx, self.sections["LOOKUP_TABLES"]),
            messages=dict(self.each("MESSAGES", _messages)),
        )

    def routes(self) -> None:
        cx = self.cx
        read_return_handlers(cx, self.below("RETURN_HANDLERS"))
        role = identity.read_role(cx, self.below("BEHAVIOR"))
        multi_intent, lines = intents.read_multi_intent(cx, self.below("MULTI_INTENT"))
        self.lines |= role.lines | lines
        for header in self.sections["MULTI_INTENT"]:
            if not header.below and not header.value:
                message = "this MULTI_INTENT is empty, so it changes nothing"
                cx.report("FF_EMPTY_SECTION", header.key_at, message, "indent its keys under it")
        self.values.update(
            role | intents.read_intents(cx, self.below("INTENTS")),
            multi_intent=multi_intent,
            handoffs=self.each("HANDOFF", handoffs),
            delegates=self.each("DELEGATE", delegates),
        )
        if headers := self.sections["ESCALATE"]:
            self.values["escalation"] = read_escalation(cx, headers[0], self.below("ESCALATE"))

    def rules(self) -> None:
        cx, builtins = self.cx, self.values["execution"].guardrail_builtins
        self.values.update(
            complete=self.each("COMPLETE", rules.completions),
            constraints=tuple(read_constraints(cx, self.below("CONSTRAINTS"), builtins=builtins)),
            guardrails=rules.read_guardrails(cx, self.below("GUARDRAILS")),
            on_error=self.each("ON_ERROR", lifecycle.error_handlers),
            hooks=lifecycle.read_hooks(cx, self.below("HOOKS")),
            action_handlers=self.each("ACTION_HANDLERS", action_handlers),
        )
        if self.sections["ON_START"]:
            self.values["on_start"] = lifecycle.read_on_start(cx, self.below("ON_START"))

    def identity(self, name: str) -> None:
        supervisor = self.header.key == "SUPERVISOR"
        lines = [line for section in identity.SECTIONS for line in self.sections[section]]
        lines.sort(key=lambda line: line.at.line)
        found = identity.read_identity(self.cx, lines, supervisor=supervisor)
        if not found.pop("has_goal"):
            at, help = self.header.value_at, 'add `GOAL: "what this agent is for"`'
            self.cx.report("E124", at, f"`{name}` has no GOAL", help)
            flow = self.values.get("flow")
            for step in flow.steps.values() if flow else ():
                if step.reasoning and not step.goal:
                    message = f"step `{step.name}` reasons, but neither it nor its agent has a GOAL"
                    self.cx.report("E201", step.at, message, "add `GOAL:` to either")
        self.values.update(found, supervisor=supervisor)

    def profiles(self, shared: Mapping[str, Profile | None]) -> tuple[Profile, ...]:
        cx = self.cx
        inline = {line.value: read_profile(cx, line) for line in self.sections["BEHAVIOR_PROFILE"]}
        for line in self.sections["USE"]:
            for name in scalars.texts(cx, line):
                if name in shared:
                    profile = inline.setdefault(name, shared[name])
                    for tool in profile.hidden_tools if profile else ():
                        if tool not in cx.tools:
                            cx.unknown("FF_UNKNOWN_TOOL", line.span(name), "tool", tool, cx.tools)
                elif name not in inline and cx.options.cross_references:
                    cx.unknown("FF_UNKNOWN_NAME", line.span(name), "profile", name, shared)
        return tuple(sorted(filter(None, inline.values()), key=lambda profile: profile.priority))

    def rich(self) -> Respond | None:
        headers = [header for name in documents.RICH for header in self.sections[name]]
        if self.values.get("flow") is None:
            return without_text(self.cx, headers)
        for header in headers:
            self.cx.unsupported(header, f"`{header.key}` beside a FLOW", "put it in a step")
        return None

    def unsupported(self) -> None:
        for name in documents.UNSUPPORTED:
            for header in self.sections[name]:
                self.cx.unsupported(header)
        # AGENTS is a roster and TESTS a vendor's fixtures: neither means anything in any runtime.
        for header in (*self.sections["AGENTS"], *self.sections["TESTS"]):
            header.skip()


def _messages(cx: Context, line: Line) -> Iterable[tuple[str, Template]]:
    return [(key, code.template(cx, entry)) for key, entry in scalars.entries(cx, line).items()]
