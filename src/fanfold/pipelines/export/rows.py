"""A run's items as rows, read a page at a time."""

import json
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from fanfold.engine.codec import digest
from fanfold.engine.errors import FanfoldError, RunNotFound, SettingsError
from fanfold.engine.journal import ENDED, RunInfo
from fanfold.engine.redaction import Redactor, Veil
from fanfold.engine.secret_refs import for_display
from fanfold.engine.sensitive import SensitiveValues
from fanfold.engine.store import Store
from fanfold.pipelines.batches import _LARGEST_BATCH
from fanfold.pipelines.export.costs import Costs, read_costs
from fanfold.pipelines.export.layout import ShapePart
from fanfold.pipelines.export.outcomes import (
    UNFINISHED,
    MapItems,
    OutcomeReader,
    PartOutcome,
    VisibleValues,
    shown,
    waiting_for,
)
from fanfold.pipelines.maps import BATCHES_AT_ONCE
from fanfold.pipelines.questions import PipelineQuestion, open_questions
from fanfold.pipelines.superseded import superseded_in

_PAGE = 100


class Row(TypedDict):
    """An exported item. `error` also says when an item is `waiting:` or `unfinished:`."""

    index: int
    input: Any
    output: Any
    error: str | None
    cost_usd: float | None


async def export_rows(store: Store, run_id: str, step: str | None = None) -> AsyncIterator[Row]:
    """The items of the run's map, in order, or one row for a run with no map.

    `step` is the name or the path of one of several maps. Credentials and sensitive values are
    hidden. Raises `RunNotFound`, `SettingsError`, and `FanfoldError` if the map has no items yet.
    """
    store = store.encrypting()  # which tells the credentials in an earlier format's runs
    if (run := await store.run_without_result(run_id)) is None:
        raise RunNotFound(run_id)
    if run.spec.kind != "pipeline":
        raise SettingsError(f"run {run_id} is a turn of a conversation, and has no items")
    request = for_display(run.spec.input)
    root, inputs = ShapePart.of(request["shape"]), shown(request.get("inputs", {}))
    if (target := _chosen_map(root, run_id, step)) is None:
        yield await _only_row(store, run_id, inputs)
        return
    if run.status == "waiting":
        run = await store.run(run_id) or run
    reader = OutcomeReader(
        store, run_id, _by_path(open_questions(run)), await superseded_in(store, run_id)
    )
    if (items := await reader.items(target, root, "", VisibleValues(inputs))) is None:
        raise FanfoldError(
            f"run {run_id} is {run.status}, and has no list for {target.name}.map(); "
            "`fanfold trace` shows how far it came"
        )
    unsure = request.get("rerun") and run.status in ("queued", "running", "interrupted")
    async for row in _rows(store, run, items):
        if unsure and row["error"] is None:
            row["error"] = "unfinished: steps are being run again, so this may be an earlier result"
        yield row


def _chosen_map(root: ShapePart, run_id: str, step: str | None) -> ShapePart | None:
    maps = {path: part for path, part in root.outside_maps() if part.kind == "map"}
    found = [part for path, part in maps.items() if step in (None, part.name, path)]
    if len(found) == 1 or (step is None and not maps):
        return next(iter(found), None)
    if not maps:
        raise SettingsError(f"run {run_id} has no map; leave --step out to get its one row")
    counts = Counter(part.name for part in maps.values())
    names = [part.name if counts[part.name] == 1 else path for path, part in maps.items()]
    problem = "has several maps" if found else f"has no map {step!r:.80}"
    raise SettingsError(f"run {run_id} {problem}; give --step one of: {', '.join(names)}")


def _by_path(questions: Sequence[PipelineQuestion]) -> dict[str, PipelineQuestion]:
    found: dict[str, PipelineQuestion] = {}
    for question in questions:
        path = question.step
        while path and path not in found:
            found[path], path = question, path.rpartition("/")[0]
    return found


async def _only_row(store: Store, run_id: str, inputs: Any) -> Row:
    if (run := await store.run(run_id)) is None:
        raise RunNotFound(run_id)
    result = json.loads(run.result or "null")
    outcome = next(map(waiting_for, open_questions(run)), UNFINISHED)
    if run.status == "completed":
        outcome = PartOutcome("ok", result["output"])
    elif run.status == "failed":
        outcome = PartOutcome("failed", error=result["error"]["message"])
    cost = (await store.usage([run_id]))[run_id].cost_usd
    return _row(run, 0, inputs, outcome, cost, await _redactor(store, run, run_id))


async def _rows(store: Store, run: RunInfo, items: MapItems) -> AsyncIterator[Row]:
    costs = await read_costs(store, run.spec.id, items.path)
    if run.status == "completed" and len(items) and not costs.by_index:
        raise FanfoldError(f"run {run.spec.id} took another route than {items.part.name}.map()")
    size = max(1, min(_LARGEST_BATCH, -(-len(items) // BATCHES_AT_ONCE)))
    for number, share in enumerate(_pieces(range(len(items)), size)):
        own, paid = items, costs
        if not costs.began(share):
            own, paid = await _in_batch(store, run, items, number, share) or (own, paid)
        for page in _pieces(share, _PAGE):
            found = await own.read(page)
            # Asked after reading, since a run under way may learn of a sensitive value meanwhile.
            redact = await _redactor(store, run, own.reader.run_id)
            for index, (item, outcome) in zip(page, found, strict=True):
                yield _row(run, index, item, outcome, paid.of(index), redact)


async def _in_batch(
    store: Store, run: RunInfo, items: MapItems, number: int, share: range
) -> tuple[MapItems, Costs] | None:
    """Until a distributed map's batch has finished, its records are in a run of its own alone."""
    parent = run.spec.id
    batch = f"{parent:.100}-{digest([parent, run.started, f'{items.path}/batch-{number}'])[:12]}"
    if (stored := await store.run_without_result(batch)) is None:
        return None
    path = ShapePart.of(json.loads(stored.spec.input)["shape"]).parts[0].suffix
    own = replace(items, reader=OutcomeReader(store, batch), path=path, first=share.start)
    return own, await read_costs(store, batch, path, share.start)


def _pieces(indexes: range, size: int) -> Iterator[range]:
    return (indexes[at : at + size] for at in range(0, len(indexes), size))


async def _redactor(store: Store, run: RunInfo, holder: str) -> Redactor:
    """For records of `holder`, which is the run or one of its batches."""
    stored = [each for name in {run.spec.id, holder} for each in await store.sensitive(name)]
    values = SensitiveValues(stored, holder)
    at_rest = run.status in ENDED or run.status == "waiting"
    return Veil() if values.veiled and not at_rest else values.redact


def _row(
    run: RunInfo, index: int, item: Any, outcome: PartOutcome, cost: float | None, redact: Redactor
) -> Row:
    error = redact(outcome.error) if outcome.status == "failed" else outcome.error
    if outcome is UNFINISHED and run.status == "completed":
        error = "it failed outside any step, as when a branch has no route for it"
    elif outcome is UNFINISHED:
        error = f"unfinished: the run's status is {run.status}"
    output = redact(outcome.output)
    return Row(index=index, input=redact(item), output=output, error=error, cost_usd=cost)
