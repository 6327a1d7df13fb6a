from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fanfold.cli import output
from fanfold.cli.options import AsJson, ModelName, ProjectPath
from fanfold.engine.errors import SettingsError

if TYPE_CHECKING:
    from fanfold.intents.cases import Case
    from fanfold.intents.request import Detection


def detect(path: ProjectPath, model: ModelName = None, as_json: AsJson = False) -> None:
    """Find the requests in each line of input, and run nothing.

    \b
    Example:
      echo "Where is my parcel, and when are you open?" | fanfold detect desk
    """
    from fanfold.cli.session import project_session
    from fanfold.project.detection import DetectionRunner

    with (
        output.json_lines(as_json) as emit,
        project_session(path, model=model, store="memory://") as (session, project),
    ):
        finder = DetectionRunner(project.services)
        session.wait(finder.prepare())
        for text in output.input_lines():
            detection = session.wait(finder.find(text))
            if emit is not None:
                emit(_as_data(text, detection))
            else:
                output.say(_as_text(text, detection))


def evaluate(
    path: ProjectPath,
    cases_file: Annotated[
        str, typer.Argument(metavar="CASES", help="Labelled messages, as JSON Lines or CSV.")
    ],
    model: ModelName = None,
    as_json: AsJson = False,
) -> None:
    """Score detection on labelled messages, and recommend thresholds.

    A case is a line such as {"text": "Where is my parcel?", "intents": ["tracking"]}.

    \b
    Example:
      fanfold eval desk cases.jsonl
    """
    from fanfold.cli.session import project_session
    from fanfold.cli.views.score import print_score
    from fanfold.intents.cases import read_cases
    from fanfold.intents.scoring import score
    from fanfold.pipelines.progress import progress_bar
    from fanfold.project.detection import DetectionRunner

    if not (cases := read_cases(cases_file)):
        raise SettingsError(f"{cases_file} holds no cases")
    with (
        output.json_lines(as_json) as emit,
        project_session(path, model=model, store="memory://") as (session, project),
    ):
        finder = DetectionRunner(project.services)
        for case in cases:
            finder.check(case.text, f"{cases_file}, line {case.line}: a message")
        _warn_of_unknown(cases, [intent.name for intent in finder.intents], cases_file)
        session.wait(finder.prepare())
        with progress_bar("Detecting", len(cases), shown=True) as advance:
            texts = [case.text for case in cases]
            detections = session.wait(finder.find_each(texts, lambda: advance(False)))
        result = score(list(zip(cases, detections, strict=True)))
        if emit is not None:
            emit(asdict(result))
        else:
            print_score(result)


def _warn_of_unknown(cases: "Sequence[Case]", known: Collection[str], file: str) -> None:
    first_lines = {name: case.line for case in reversed(cases) for name in case.intents}
    for name, line in sorted(first_lines.items(), key=lambda each: each[1]):
        if name not in known:
            output.warn(f"{file}, line {line}: the project has no intent `{name}` to be found")


def _as_data(text: str, detection: "Detection") -> dict[str, Any]:
    return {
        "text": text,
        "intents": [
            {
                "category": each.category,
                "confidence": each.confidence,
                "summary": each.summary or each.text,
            }
            for each in detection.requests
        ],
        "relationship": detection.relationship,
        "source": detection.source,
        "sure": detection.sure,
    }


def _as_text(text: str, detection: "Detection") -> str:
    names = [output.one_line(each.category or "(no intent)") for each in detection.requests]
    width = max(map(len, names), default=0)
    rows = [
        f"  {name:<{width}}  {each.confidence or 0:.2f}  {output.one_line(each.text)}"
        for name, each in zip(names, detection.requests, strict=True)
    ]
    sureness = "sure" if detection.sure else "not sure"
    facts = ", ".join(filter(None, (detection.relationship, detection.source, sureness)))
    cause = f": {detection.cause}" if detection.cause else ""
    return "\n".join([text, *(rows or ["  no request"]), f"  ({facts}{cause})", ""])
