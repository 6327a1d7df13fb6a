"""The libraries of a project's `[knowledge]` tables."""

from pathlib import Path

from fanfold.conversation.language import language_of
from fanfold.knowledge.library import Library, LibraryOptions
from fanfold.knowledge.terms import TermRules
from fanfold.settings import Settings


def encoder_of(project: Path, settings: Settings) -> str:
    own = project / settings.encoder
    return str(own) if own.is_dir() else settings.encoder


def open_libraries(project: Path, settings: Settings) -> dict[str, Library]:
    libraries = {}
    for name, table in settings.knowledge.items():
        english = language_of("en")
        options = LibraryOptions(
            encoder_of(project, settings),
            TermRules(english.function_words, english.light_words),
            table.threshold,
            settings.limits.file_bytes,
        )
        libraries[name] = Library(project / Path(table.folder).expanduser(), options)
    return libraries
