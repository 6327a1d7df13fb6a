"""Keys that fanfold does not run, and that a flow cannot do without."""

from fanfold.abl.lines import Line
from fanfold.abl.reading.context import Context
from fanfold.common.suggestions import closest_match

_CLAIMS_WORK = "so what follows would go on as if it had"
_UNPROTECTED = "so what it protects would be left open"
_NOT_BUILT = {
    "secure_input": (
        "so the value would be taken as an ordinary message",
        "collect it on a page of your own, or GATHER it with `sensitive: true`",
    ),
    "model_context": (
        "so a model could be shown what it holds back",
        "remove it, and mark private values `MODEL_VISIBLE: false` under MEMORY",
    ),
}
_NOT_IN_A_STEP = {
    "delegate": (_CLAIMS_WORK, "list it under the step's `DO:`"),
    "handoff": (_CLAIMS_WORK, "list it under the step's `DO:`"),
    "escalate": (_CLAIMS_WORK, "write `THEN: ESCALATE`"),
    "human_approval": (_CLAIMS_WORK, "use `THEN: ESCALATE`, or `confirm: always` on the tool"),
    "constraints": (_UNPROTECTED, "use CHECK, or the agent's CONSTRAINTS"),
    "guardrails": (_UNPROTECTED, "move it to the agent's GUARDRAILS"),
}
_ONLY_IN_A_STEP = dict.fromkeys(
    ["parallel", "await_attachment"], (_CLAIMS_WORK, "give it a step of its own, and go there")
)


def refuse_in_step(cx: Context, line: Line) -> bool:
    """Report a key that a step does not know, if it is one of these or a slip for one."""
    reasons = _NOT_BUILT | _NOT_IN_A_STEP
    if meant := closest_match(line.word[:40], [*_ONLY_IN_A_STEP, *_NOT_BUILT], cutoff=0.85):
        help = f"did you mean `{meant.upper()}`?"
        reasons.setdefault(line.word, _NOT_BUILT.get(meant, (_CLAIMS_WORK, help)))
    return _refuse(cx, line, reasons)


def refuse_in_actions(cx: Context, line: Line) -> bool:
    return _refuse(cx, line, _NOT_BUILT | _ONLY_IN_A_STEP)


def _refuse(cx: Context, line: Line, reasons: dict[str, tuple[str, str]]) -> bool:
    if line.word not in reasons:
        return False
    harm, help = reasons[line.word]
    cx.report("FF_STEP_KEY_REFUSED", line.key_at, f"`{line.key}` would not run here, {harm}", help)
    line.skip()
    return True
