"""A waiting run's questions, as any read-out shows them."""

from collections.abc import Sequence
from dataclasses import replace

from fanfold.engine.journal import RunInfo
from fanfold.engine.store import Store, redactor_for
from fanfold.pipelines.questions import PipelineQuestion, open_questions


async def shown_questions(store: Store, run: RunInfo) -> list[PipelineQuestion]:
    """The run's open questions, with sensitive values hidden.

    There are none unless it is a pipeline's run that waits.
    """
    questions = open_questions(run)
    return await redacted(store, run.spec.id, questions) if questions else []


async def redacted(
    store: Store, run_id: str, questions: Sequence[PipelineQuestion]
) -> list[PipelineQuestion]:
    redact = await redactor_for(store, run_id)
    return [replace(q, input=redact(q.input), error=redact(q.error)) for q in questions]
