"""What spans are called and what they carry, under OpenTelemetry's conventions for GenAI."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from fanfold.engine.codec import dumps
from fanfold.engine.journal import RunSpec

Data: TypeAlias = Mapping[str, Any]
Attributes: TypeAlias = dict[str, Any]

_AGENT_KINDS = ("agent", "branch", "delegate", "handoff", "remote")
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "xai": "x_ai",
}
_TOKENS = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_input_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
}
# Of a decision, only what the project's author wrote, and never what a customer or model did.
_PLAIN_FACTS = ("agent", "step", "strategy", "attempt", "delayMs", "completedCount", "failedCount")


def of_run(spec: RunSpec) -> tuple[str, Attributes]:
    if spec.kind == "turn":
        return _operation("invoke_agent", "gen_ai.agent.name", spec.name)
    return _operation("invoke_workflow", "gen_ai.workflow.name", spec.name)


def of_step(step: Data) -> tuple[str, Attributes]:
    """Return a step's span name and attributes.

    `step` is the data of its `step_start` or `step_end`; the later says more.
    """
    kind, name = step["kind"], step["name"]
    if kind == "model":
        return of_model_call(step)
    if kind == "tool":
        return _operation("execute_tool", "gen_ai.tool.name", step.get("tool", name))
    if kind in _AGENT_KINDS:
        return _operation("invoke_agent", "gen_ai.agent.name", step.get("target", name))
    return kind if kind == name else f"{kind} {name}", {}


def of_model_call(step: Data) -> tuple[str, Attributes]:
    used = step.get("usage", {}).get("by_model", {})
    full_name = str(step.get("servedBy") or step.get("model") or next(iter(used), ""))
    provider, slash, model = full_name.partition("/")
    name, attributes = _operation("chat", "gen_ai.request.model", model if slash else full_name)
    attributes["gen_ai.provider.name"] = _PROVIDERS.get(provider, provider) if slash else "custom"
    for count, attribute in _TOKENS.items() if used else ():
        attributes[attribute] = sum(each[count] for each in used.values())
    if finish := step.get("finish") or step.get("reply", {}).get("finish"):
        attributes["gen_ai.response.finish_reasons"] = [finish]
    return name, attributes


def error_type(step: Data) -> str | None:
    """Return the type of a step's error, if any.

    A branch whose agent failed is a step that went well, with that as its outcome.
    """
    if step["status"] in ("ok", "cancelled"):
        return "failed" if step.get("outcome") == "failed" else None
    code = step.get("code", "error")
    return str(step.get("errorType", code) if code == "error" else code)


def facts(event: Data) -> Attributes:
    plain = {name: event.get(name) for name in _PLAIN_FACTS}
    return {name: value for name, value in plain.items() if isinstance(value, str | int)}


def content(step: Data) -> Attributes:
    """Return what was said in a step, which is sent only if the operator asks for it."""
    if step["kind"] not in ("model", "agent", "tool"):
        return {}
    found: dict[str, Any] = {}
    if step["kind"] == "tool":
        found |= {f"tool.call.{key}": step[key] for key in ("arguments", "result") if key in step}
    elif "prompt" in step:
        prompt = step["prompt"]
        found["system_instructions"] = [{"type": "text", "content": prompt.get("system", "")}]
        found["input.messages"] = [_message(each) for each in prompt["messages"]]
    elif "input" in step:
        found["input.messages"] = [_message({"role": "user", "text": step["input"]})]
    reply = step.get("reply") or {"text": step.get("output"), "finish": step.get("finish")}
    if reply["finish"] is not None:
        said = _message({"role": "assistant", **reply})
        found["output.messages"] = [said | {"finish_reason": reply["finish"]}]
    return {f"gen_ai.{name}": dumps(value) for name, value in found.items()}


def _message(message: Data) -> dict[str, Any]:
    text = message.get("text")
    parts: list[Data] = [{"type": "text", "content": text}] if text else []
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": text}]
    for call in message.get("tool_calls", ()):
        parts.append({"type": "tool_call", **{k: call.get(k) for k in ("id", "name", "arguments")}})
    return {"role": message["role"], "parts": parts}


def _operation(operation: str, attribute: str, subject: str) -> tuple[str, Attributes]:
    return f"{operation} {subject}".strip(), {
        "gen_ai.operation.name": operation,
        attribute: subject,
    }
