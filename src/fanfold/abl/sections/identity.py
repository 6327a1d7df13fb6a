"""An agent's identity: its goal, persona, limitations, prompt and role."""

from typing import Any

from fanfold.abl.expressions.templates import compile_template
from fanfold.abl.lines import Line
from fanfold.abl.program import Template
from fanfold.abl.reading import code, scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.tables import Table

SECTIONS = (
    *("GOAL", "PERSONA", "LIMITATIONS", "INSTRUCTIONS", "IDENTITY", "SYSTEM_PROMPT"),
    *("VERSION", "DESCRIPTION", "LANGUAGE"),
)
_IDENTITY = Table(
    "IDENTITY",
    {
        "goal=role": code.template,
        "persona": code.template,
        "expertise+": scalars.texts,
        "limitations+": code.templates,
    },
)
_BEHAVIOR = Table(
    "BEHAVIOR",
    {
        "role": scalars.choice("router orchestrator assistant", "FF_INVALID_VALUE"),
        "responds=canRespondDirectly": scalars.boolean,
    },
    case="camel",
)


def read_identity(cx: Context, lines: list[Line], *, supervisor: bool) -> dict[str, Any]:
    """`lines` are the agent's sections among SECTIONS, in source order: the later one wins."""
    found: dict[str, Any] = {}
    instructions: list[Template] = []
    limitations: list[Template] = []
    for line in lines:
        if line.key == "IDENTITY":
            read = _IDENTITY(cx, line)
            limitations = list(read.pop("limitations", limitations))
            found |= read
        elif line.key == "INSTRUCTIONS":
            instructions.append(code.template(cx, line))
        elif line.key == "LIMITATIONS":
            limitations += code.templates(cx, line)
        elif line.key in ("GOAL", "PERSONA", "SYSTEM_PROMPT"):
            found[line.word] = code.template(cx, line)
        else:
            found[line.word] = scalars.text(cx, line)
    found["has_goal"] = "goal" in found and bool(found["goal"].source.strip())
    found["goal"] = _paragraphs(found.get("goal"), *instructions)
    if expertise := found.pop("expertise", ()):
        listed = code.joined(f"Expertise: {', '.join(expertise)}")
        found["persona"] = _paragraphs(found.get("persona"), listed)
    prompt = found.get("system_prompt")
    if prompt and limitations and not supervisor and "limitations" not in prompt.paths:
        at = next(line for line in reversed(lines) if line.key == "SYSTEM_PROMPT").key_at
        message = "this prompt does not place the limitations, so they are appended to it"
        cx.report("SYSTEM_PROMPT_LIMITATIONS_APPENDED", at, message, "add `{{limitations}}`")
        found["system_prompt"] = _paragraphs(prompt, compile_template("{{limitations}}"))
    return found | {"limitations": tuple(limitations)}


def _paragraphs(*parts: Template | None) -> Template:
    present = [part for part in parts if part]
    if len(present) == 1:
        return present[0]
    return code.joined(*[piece for part in present for piece in ("\n\n", part)][1:])


def read_role(cx: Context, lines: list[Line]) -> BlockValues:
    """The agent's `role`, and the line that gives it."""
    found = _BEHAVIOR.read(cx, lines)
    if "responds" in found:
        responds = found.pop("responds")
        role = found.setdefault("role", "orchestrator" if responds else "router")
        found.lines.setdefault("role", found.lines["responds"])
        if responds == (role == "router"):
            message = f"`canRespondDirectly` contradicts the role `{role}`"
            at = found.lines["responds"].at
            cx.report("AGENT_EXECUTION_ROLE_CONFLICT", at, message, "keep `role` alone")
    return found
