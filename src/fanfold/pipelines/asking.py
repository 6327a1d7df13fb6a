"""`ask`: a step whose output is a person's answer."""

from collections.abc import Iterator
from inspect import Parameter
from typing import Any, NoReturn

from pydantic import TypeAdapter, ValidationError
from pydantic.errors import PydanticUserError

from fanfold.engine import event_types
from fanfold.engine.codec import codec_for, describe, dumps
from fanfold.engine.errors import StepError, Suspended
from fanfold.engine.outcomes import Failure, StepFailed
from fanfold.engine.scope import Scope
from fanfold.engine.step import Step, inputs_digest
from fanfold.pipelines.api import run
from fanfold.pipelines.base_step import BaseStep, StepCall
from fanfold.pipelines.questions import RUN_QUESTIONS, PipelineQuestion, question_id
from fanfold.pipelines.results import plain

_MOST_FAULTS = 5


class Ask(BaseStep):
    """The node that `ask` makes. Calling it asks about its argument, and returns the answer."""

    _kind = "ask"

    def __init__(self, name: str, returns: Any) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise ValueError(f"ask() takes a name that a parameter could have, got {name!r}")
        super().__init__(name, [Parameter("subject", Parameter.KEYWORD_ONLY, default=None)])
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(returns)
            self._schema = self._adapter.json_schema()
        except PydanticUserError as exc:
            raise TypeError(
                f"{name} cannot return {returns!r}, which has no JSON form; use str, a plain "
                "type, a dataclass or a Pydantic model"
            ) from exc
        self._codec = codec_for(returns, keep_keys=True)

    def __call__(self, subject: Any = None) -> Any:
        return run(self, subject=subject).output

    def __repr__(self) -> str:
        return f"ask({self.name!r})"

    async def _step(self, scope: Scope, call: StepCall) -> Any:
        if (questions := RUN_QUESTIONS.get()) is None or scope.run.claim.spec.kind != "pipeline":
            why = "nobody can answer in a conversation's turn, or a batch of a distributed map"
            error = StepError(f"{self.name} cannot ask here: {why}", code="cannot_ask")
            raise StepFailed(Failure.of(scope.path, error))
        subject = call.inputs.get("subject")
        id = question_id(scope.run.id, scope.path, inputs_digest(scope, describe([subject])))

        def wait(error: str | None = None) -> NoReturn:
            question = PipelineQuestion(
                id, self.name, scope.path, plain(subject), self._schema, error
            )
            questions.open[id] = question
            scope.emit(event_types.question_asked, name=self.name, question=id)
            raise Suspended

        async def take_answer(_: Scope) -> Any:
            if id not in questions.answers:
                wait()
            try:
                answer = self._read(questions.answers[id])
            except Exception as exc:  # a validator may raise anything
                wait(_fault(exc))
            call.trace.attempts += 1
            scope.note(question=id)
            return answer

        # No step is taken for an open question, or each answer would add events for all the rest.
        if scope.record is None and id not in questions.answers:
            wait()
        codec = scope.run.writer.with_files(self._codec, scope.run.rules.limits)
        return await Step("ask", codec).run(scope, take_answer, [subject])

    def _read(self, data: Any) -> Any:
        """Strictly, so that "no" is not taken for a flag, and a misspelt field is not let go."""
        answer = self._adapter.validate_json(dumps(data), strict=True)
        if unknown := next(_unread(data, self._schema, self._schema), None):
            raise ValueError(f"{unknown}: there is no such field")
        return answer


def ask(name: str, *, returns: Any = str) -> Ask:
    """Pause the run until a person has answered, about the previous output, with a `returns`.

    The run raises `PipelineWaiting` once all else that it can do is done, and `resume` takes the
    answers. A later step has the answer as its input, or under `name`.
    """
    return Ask(name, returns)


def _unread(data: Any, schema: dict[str, Any], root: dict[str, Any]) -> Iterator[str]:
    """The fields of an answer that its type would ignore."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    if isinstance(data, dict) and (fields := schema.get("properties")):
        for name, value in data.items():
            if name in fields:
                yield from (f"{name}.{each}" for each in _unread(value, fields[name], root))
            elif not schema.get("additionalProperties"):
                yield f"{name:.80}"


def _fault(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return Failure.of("", error).message
    return "; ".join(
        f"{'.'.join(map(str, each['loc'])) or 'the answer'}: {each['msg']}"
        for each in error.errors()[:_MOST_FAULTS]
    )
