"""EXECUTION, with its pipeline."""

from fanfold.abl.lines import Line
from fanfold.abl.program import Execution, Pipeline
from fanfold.abl.reading import scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.tables import Reader, Table, reported

_PARTS: dict[str, dict[str, Reader]] = {
    "shortCircuit": {
        "short_circuit=enabled": scalars.boolean,
        "confidence_threshold=confidenceThreshold": scalars.fraction,
    },
    "toolFilter": {"tool_filter=enabled": scalars.boolean, "max_tools=maxTools": scalars.positive},
    "keywordVeto": {
        "keyword_veto=enabled": scalars.boolean,
        "veto_keywords=keywords": scalars.texts,
    },
    "intentBridge": {
        "intent_bridge=enabled": scalars.boolean,
        "programmatic_threshold=programmaticThreshold": scalars.fraction,
        "guided_threshold=guidedThreshold": scalars.fraction,
        "out_of_scope_decline=outOfScopeDecline": scalars.boolean,
        "multi_intent_signal=multiIntentSignal": scalars.boolean,
    },
    "parentReturn": {"parent_return_min_confidence=minConfidence": scalars.fraction},
}
_IDLE = {"parentReturn": "ignoreAmbiguous"}
_TABLES = {
    name: Table(name, keys, idle=_IDLE.get(name, ""), case="exact") for name, keys in _PARTS.items()
}
_PIPELINE = Table(
    "pipeline",
    {
        "enabled": scalars.boolean,
        "mode": scalars.choice("parallel sequential"),
        "model": reported(
            "FF_PIPELINE_MODEL",
            "an agent cannot choose the pipeline's model",
            "set `model` under `[pipeline]` in fanfold.toml",
        ),
        **_TABLES,
    },
    case="exact",
)


def _pipeline(cx: Context, line: Line) -> Pipeline:
    found = _PIPELINE(cx, line)
    _report_if_off(cx, found)
    for name in _PARTS:
        found.update(found.pop(name.lower(), {}))
    return Pipeline(**found)


def _report_if_off(cx: Context, found: BlockValues) -> None:
    """Name the keys that do nothing unless the pipeline runs."""
    if found.get("enabled") is False:
        why, help = "the agent turns its pipeline off", "remove it, or `enabled: false`"
    elif not cx.options.pipeline_enabled:
        why = "the project has not enabled the pipeline"
        help = "set `enabled = true` under `[pipeline]` in fanfold.toml"
    else:
        return
    parts = {name: found.get(name) for name in ("shortcircuit", "toolfilter", "keywordveto")}
    wanted = [
        *["enabled"] * bool(found.get("enabled")),
        *["mode"] * (found.get("mode") == "parallel"),
        *(
            name
            for name, keys in parts.items()
            if keys and not any(v is False for v in keys.values())
        ),
    ]
    for line in (found.lines[name] for name in wanted):
        cx.report("FF_PIPELINE_OFF", line.key_at, f"`{line.key}` has no effect, as {why}", help)


_EXECUTION = Table(
    "EXECUTION",
    {
        "model": scalars.name,
        "fallback_model": scalars.name,
        "temperature": scalars.number(0, 2),
        "max_tokens": scalars.positive,
        "tool_timeout": scalars.duration,
        "llm_timeout": scalars.duration,
        "session_idle_timeout": scalars.duration,
        "max_iterations/max_reasoning_iterations": scalars.positive,
        "max_flow_iterations": scalars.positive,
        "conversation_history_window": scalars.count,
        "inline_gather": scalars.boolean,
        "guardrail_builtins": scalars.boolean,
        "escalation_recheck_after_tools": scalars.boolean,
        "pipeline": _pipeline,
    },
    idle="top_p top_k stop_sequences frequency_penalty presence_penalty seed enable_thinking "
    "thinking* reasoning_effort compaction* concurrency max_queue_depth max_concurrent_messages "
    "models operation_models voice*",
    case="camel",
)


def read_execution(cx: Context, lines: list[Line]) -> Execution:
    return Execution(**_EXECUTION.read(cx, lines))
