"""The findings of `fanfold check --model`."""

from collections.abc import Sequence
from typing import Any

from fanfold.cli import output
from fanfold.engine.usage import Usage
from fanfold.models.probe import Finding

_INDENT = " " * 10


def as_data(model: str, finding: Finding) -> dict[str, Any]:
    return {"model": model, **vars(finding), "usage": finding.usage.to_dict()}


def print_findings(model: str, findings: Sequence[Finding]) -> None:
    usage = Usage()
    for each in findings:
        usage.add(each.usage)
        verdict = ("works, but " if each.works else "fails: ") if each.problem else "works"
        line = f"{'✓' if each.works else '✗'} {each.check:<8}{verdict}{each.problem or ''}"
        output.say(line)
        if each.adjusted:
            output.say(f"{_INDENT}adjusted: {'; '.join(each.adjusted)}")
        if each.change:
            output.say(f"{_INDENT}{each.change}")
    tokens = usage.input_tokens + usage.output_tokens
    facts = [output.counted(usage.model_calls, "call"), output.counted(tokens, "token")]
    facts += [output.dollars(usage.cost_usd)] if usage.cost_usd else []
    failed = [each.check for each in findings if not each.works]
    verdict = f"fails at {', '.join(failed)}" if failed else "works"
    output.say(f"{model} {verdict} ({', '.join(facts)}).")
