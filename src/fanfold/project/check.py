"""The diagnostics of folders and files, for `fanfold check`."""

from collections.abc import Iterable
from pathlib import Path

from fanfold.abl import compile_files, diagnostic
from fanfold.abl.record import Position
from fanfold.engine.errors import SettingsError
from fanfold.project.survey import CheckReport, survey
from fanfold.settings import Settings, load_settings
from fanfold.settings.source import FILE_NAME, BadSettings


def check_paths(paths: Iterable[str | Path]) -> CheckReport:
    """Check each folder as a project, and all the files as one; a lone file without
    cross-references.

    No code of the project is run. Raises `SettingsError` for a path that does not exist.
    """
    named = list({Path(path).resolve(): Path(path) for path in paths}.values())
    for path in named:
        if not path.exists():
            raise SettingsError(f"{path}: no such file or folder")
    named = list(dict.fromkeys(path.parent if path.name == FILE_NAME else path for path in named))
    reports = [_check_folder(path) for path in named if path.is_dir()]
    if files := [path for path in named if not path.is_dir()]:
        compiled = compile_files(files, cross_references=len(files) > 1)
        names = tuple(map(str, files))
        reports.append(CheckReport(tuple(compiled.diagnostics), dict(compiled.sources), names))
    return CheckReport(
        tuple(found for report in reports for found in report.diagnostics),
        {name: text for report in reports for name, text in report.sources.items()},
        tuple(name for report in reports for name in report.files),
    )


def _check_folder(folder: Path) -> CheckReport:
    try:
        return survey(folder, load_settings(folder)).report
    except BadSettings as exc:
        found = [
            diagnostic("FF_SETTINGS", Position(source, line or 1), message, fix)
            for source, line, message, fix in exc.problems
        ]
    # The agents' own errors are still worth telling. Lesser faults may be due to the settings.
    rest = survey(folder, Settings()).report
    return CheckReport((*found, *rest.errors), rest.sources, rest.files)
