"""From files to a checked program."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import PurePath

from fanfold.abl.checks.guardrails import check_llm_checks
from fanfold.abl.checks.links import Links, check_self_delegation
from fanfold.abl.checks.memory import check_memory, stored_facts
from fanfold.abl.checks.routing import check_routing
from fanfold.abl.checks.variables import check_variables
from fanfold.abl.diagnostics import Reporter
from fanfold.abl.expressions.tokens import STRING, TooDeep
from fanfold.abl.lines import Line, overlooked, read_lines
from fanfold.abl.model_access import model_access
from fanfold.abl.program import Position, Profile, Program
from fanfold.abl.reading import scalars
from fanfold.abl.reading.context import Context, Options
from fanfold.abl.reading.shapes import block
from fanfold.abl.sections import bindings
from fanfold.abl.sections.agent import AgentDraft, AgentReader
from fanfold.abl.sections.documents import HEADERS, split_file
from fanfold.abl.sections.profiles import read_profile
from fanfold.abl.sections.tools import read_tools

_IMPORT = re.compile(rf"({STRING}|[^\s[]++)\s*+(.*)")


class Unreadable(Exception):
    """A file has no text to compile: `code`, `message` and `help` say why."""

    def __init__(self, code: str, message: str, help: str, line: int = 1) -> None:
        self.code, self.message, self.help, self.line = code, message, help, line


class Compiler:
    """`read` gives the text of a file, or raises Unreadable."""

    def __init__(self, read: Callable[[str], str], options: Options) -> None:
        self.read = read
        self.options = options
        self.reporter = Reporter()
        self.sources: dict[str, str] = {}
        self.tool_files: dict[str, Context] = {}
        self.profiles: dict[str, Profile | None] = {}
        self.current = ""
        self.whole = True
        """Every file could be read, so an agent that is not found does not exist."""

    def compile(self, files: list[str]) -> Program:
        documents = [document for file in files for document in self.documents(file)]
        drafts: dict[str, AgentDraft] = {}
        every = [self.agent(document) for document in documents]
        for draft in every:
            first = drafts.setdefault(draft.agent.name, draft).agent
            if first is not draft.agent:
                message = f"`{first.name}` is already defined at {first.at.file}:{first.at.line}"
                self.reporter.report("FF_DUPLICATE_AGENT", draft.agent.at, message, "rename one")
        links = Links(drafts)
        facts = stored_facts(draft.agent for draft in every)
        agents = {name: draft.agent for name, draft in drafts.items()}
        program = Program(agents=agents, facts=facts, model_access=model_access(drafts, facts))
        for draft in every:
            name = draft.agent.name
            check_routing(draft)
            check_self_delegation(draft)
            check_variables(draft, links.given_to(name), links.taken[name])
            check_memory(draft, drafts, facts, whole=self.options.cross_references and self.whole)
            check_llm_checks(draft, program.access(name))
            if self.options.cross_references and self.whole:
                links.check(draft)
        return program

    def context(self) -> Context:
        return Context(self.reporter, self.options)

    def lines(self, file: str) -> list[Line]:
        self.current = file
        self.sources[file] = text = self.read(file)
        try:
            return read_lines(file, text, self.reporter, self.options.max_depth)
        except TooDeep as deep:
            message = f"this line is nested more than {self.options.max_depth} deep"
            help = "flatten it, or raise the nesting limit"
            raise Unreadable("FF_LIMIT", message, help, deep.args[0].line) from None

    def documents(self, file: str) -> list[list[Line]]:
        """The agents in a file. Its profiles and tools are read on the way."""
        if file.lower().endswith((".yaml", ".yml")):
            message = "fanfold does not read agents written in YAML"
            help = "rewrite it as ABL, or move it out of the project"
            self.reporter.report("FF_UNREADABLE", Position(file), message, help)
            self.whole = False
            return []
        try:
            lines = self.lines(file)
        except Unreadable as why:
            self.reporter.report(why.code, Position(file, why.line), why.message, why.help)
            self.whole = False
            return []
        profiles, documents = split_file(lines)
        for header in profiles:
            self.profiles[scalars.unquote(header.value)] = read_profile(self.context(), header)
        self.overlooked(profiles)
        if documents and documents[0][0].key in HEADERS:
            return documents
        if not profiles and _holds_tools(file, lines):
            self.tool_files[os.path.normpath(file)] = self.tool_file(lines)
        elif documents or not profiles:
            self.no_header(documents[0][0].key_at if documents else Position(file))
        return []

    def no_header(self, at: Position) -> None:
        help = "start the file with `AGENT: Name` or `SUPERVISOR: Name`, the keyword in capitals"
        self.reporter.report("FF_NO_HEADER", at, "this file declares no agent", help)

    def agent(self, document: list[Line]) -> AgentDraft:
        cx, self.current = self.context(), document[0].at.file
        draft = AgentReader(cx, document).read(partial(self.import_tools, cx), self.profiles)
        self.overlooked(document)
        return draft

    def overlooked(self, lines: list[Line]) -> None:
        for owner, first in (pair for line in lines for pair in overlooked(line)):
            shown = first.below[0] if first.dash and first.below else first
            message = f"`{shown.text}` is indented under `{owner.key or owner.text}`, and not read"
            self.reporter.report("FF_UNKNOWN_KEY", shown.at, message, "correct its indentation")

    def tool_file(self, lines: list[Line]) -> Context:
        cx = self.context()
        cx.declares_tools = True
        inner = [
            one for line in lines for one in (block(cx, line) if line.key == "TOOLS" else [line])
        ]
        is_default = {line: line.word in bindings.DEFAULTS.keys for line in inner}
        defaults = bindings.DEFAULTS.read(cx, [line for line in inner if is_default[line]])
        nested = partial(cx.unsupported, what="an import inside a tool file")
        read_tools(cx, [line for line in inner if not is_default[line]], nested, defaults)
        self.overlooked(lines)
        return cx

    def import_tools(self, cx: Context, line: Line) -> None:
        match = _IMPORT.fullmatch(line.value)
        if not match:
            cx.malformed(line, '`file: "./name.tools.abl" [tool, …]`')
            return
        file = os.path.normpath(PurePath(line.at.file).parent / scalars.unquote(match[1]))
        shared = self.tool_files.get(file) or self.load_tools(file, line)
        if shared is None:
            # What the file would have declared is unknown, so calls are not held against it.
            cx.declares_tools = False
            return
        cx.writes |= shared.writes
        cx.reads |= shared.reads
        for name in scalars.texts(cx, line.scalar(match[2])) or shared.tools:
            if name in shared.tools:
                cx.tools[name] = shared.tools[name]
            else:
                cx.unknown("FF_UNKNOWN_TOOL", line.span(name), "tool", name, shared.tools)

    def load_tools(self, file: str, line: Line) -> Context | None:
        try:
            if file in self.sources or not file.lower().endswith(".abl"):
                raise Unreadable(
                    "FF_UNREADABLE", "it is not a tool file", "name a *.tools.abl file"
                )
            self.tool_files[file] = self.tool_file(self.lines(file))
        except Unreadable as why:
            message = f"cannot import `{file}`: {why.message}"
            self.reporter.report(why.code, line.value_at, message, why.help)
        return self.tool_files.get(file)


def _holds_tools(file: str, lines: list[Line]) -> bool:
    if file.lower().endswith(".tools.abl"):
        return True
    sections = {line.key for line in lines if line.key and line.key.isupper()}
    return sections == {"TOOLS"} and not file.lower().endswith(".agent.abl")
