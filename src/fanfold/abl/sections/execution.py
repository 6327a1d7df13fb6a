"""EXECUTION, with its pipeline."""

from fanfold.abl.lines import Line
from fanfold.abl.program import Execution, Pipeline
from fanfold.abl.reading import scalars
from fanfold.abl.reading.context import Context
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
    for name in _PARTS:
        found.update(found.pop(name.lower(), {}))
    if found.get("enabled") and not cx.options.pipeline_enabled:
        message = "the pipeline stays off until the project enables it too"
        help = "set `enabled = true` under `[pipeline]` in fanfold.toml"
        cx.report("FF_PIPELINE_OFF", found.lines["enabled"].at, message, help)
    return Pipeline(**found)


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
