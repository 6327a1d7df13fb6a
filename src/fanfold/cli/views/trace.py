"""A run, as `fanfold trace` prints it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from rich.text import Text

from fanfold.cli.output import counted, dollars
from fanfold.cli.views.drawing import Screen, duration, line, look
from fanfold.cli.views.waterfall import waterfall
from fanfold.conversation.explain import explain
from fanfold.engine.events import Event
from fanfold.engine.journal import RunInfo
from fanfold.engine.timeline import Timeline
from fanfold.engine.usage import Usage


def print_trace(run: RunInfo, events: Sequence[Event], usage: Usage, *, everything: bool) -> None:
    screen, timeline = Screen(), Timeline(map(_as_step, events))
    if run.status != "running":
        timeline.cut_off()
    last = events[-1].data if events and events[-1].type == "run_end" else {}
    result = last.get("turn") or last.get("result") or {}
    parts = [
        _heading(run, timeline, usage),
        waterfall(timeline, screen, everything=everything),
        _changed(events),
        _ending(run, timeline, result),
        _reasons(events, result, screen) if run.spec.kind == "turn" else iter(()),
    ]
    blocks = [Text("\n").join(rows) for part in parts if (rows := list(part))]
    screen.print(Text("\n\n").join(blocks))


def _as_step(event: Event) -> Event:
    """A question is no step until it is answered, but it is drawn as one that waits."""
    if event.type != "question_asked":
        return event
    return replace(event, type="step_end", data=event.data | {"kind": "ask", "status": "waiting"})


def _heading(run: RunInfo, timeline: Timeline, usage: Usage) -> Iterator[Text]:
    status = run.status + ", with failures" * (run.has_failures and run.status == "completed")
    name, colour = line(run.spec.name, "bold"), look(run.status)[1]
    yield Text.assemble(name, f" {run.spec.kind} ", line(run.spec.id), " ", (status, colour))
    facts = [f"{datetime.fromtimestamp(run.started):%Y-%m-%d %H:%M:%S}", duration(timeline.now_ms)]
    if usage.model_calls:
        facts.append(counted(usage.model_calls, "model call"))
    if tokens := usage.input_tokens + usage.output_tokens:
        facts += filter(None, (counted(tokens, "token"), dollars(usage.cost_usd)))
    facts += [f"conversation {run.spec.conversation}"] if run.spec.conversation else []
    yield line(" · ".join(facts), "dim")


def _changed(events: Sequence[Event]) -> Iterator[Text]:
    for name in dict.fromkeys(each.data["name"] for each in events if each.type == "step_changed"):
        yield line(
            f"The code of {name} changed after it ran; its stored result was kept.", "yellow"
        )


def _ending(run: RunInfo, timeline: Timeline, result: dict[str, Any]) -> Iterator[Text]:
    for at, length in timeline.pauses:
        pause = f"It stopped at {duration(at)} and was resumed {duration(length)} later"
        yield Text(f"{pause}; the pause is not drawn.", "yellow")
    if error := result.get("error"):
        yield line(error.get("message"), "red")
    if run.status == "interrupted":
        yield line(f"It was interrupted. To finish it: fanfold resume {run.spec.id}", "yellow")


def _reasons(events: Sequence[Event], turn: dict[str, Any], screen: Screen) -> Iterator[Text]:
    ledger = turn.get("requests", [])
    account = explain(events, ledger)
    if account.decisions:
        yield line(" ".join(account.decisions))
    for place, request in enumerate(ledger):
        mark, colour = look(request["status"])
        if place or account.decisions:
            yield Text()
        yield Text.assemble((f"{mark} ", colour), line(f'"{request["text"]:.300}"', "bold"))
        story = line(" ".join(account.requests[request["id"]]))
        for part in story.wrap(screen, max(screen.width - 2, 10)):
            part.rstrip()
            yield Text.assemble("  ", part)
