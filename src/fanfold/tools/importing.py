"""The importer of a project's Python files, which keeps projects in one process apart."""

import hashlib
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from fanfold.engine.errors import FanfoldError, SettingsError
from fanfold.engine.redaction import scrub

_importing = threading.RLock()
_folders: set[Path] = set()


class BrokenFile(FanfoldError):
    """A Python file raised while it was imported. `__cause__` is what it raised."""


class _Uncached(SourceFileLoader):
    """Cached bytecode would miss an edit of the same size within the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def import_file(path: str | Path) -> ModuleType:
    """Run the file afresh as a module of a name of its own. It may import the files beside it."""
    file = Path(path).resolve()
    if not file.is_file():
        raise SettingsError(f"{path}: no such file")
    name = f"{file.stem}_{hashlib.blake2b(bytes(file), digest_size=6).hexdigest()}"
    name, root = name.replace(".", "_"), file.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        name, root = f"{root.name}.{name}", root.parent  # so that relative imports work
    loader = _Uncached(name, str(file))
    spec = spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = module_from_spec(spec)
    with _importing, _on_path(root), _on_path(file.parent):
        sys.modules[name] = module  # dataclasses and Pydantic look their class's module up here
        try:
            loader.exec_module(module)
        except (Exception, SystemExit) as exc:
            del sys.modules[name]
            raise BrokenFile(_described(exc, Path(path), file.parent)) from exc
    return module


@contextmanager
def _on_path(folder: Path) -> Iterator[None]:
    _forget_namesakes(folder)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        # A function may still import a neighbour later, but must not shadow the host's modules.
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def _forget_namesakes(folder: Path) -> None:
    """Another project's `db.py` must not answer this one's `import db`."""
    invalidate_caches()
    others = _folders - {folder}
    _folders.add(folder)
    for name in {entry.stem for entry in folder.iterdir()} & set(sys.modules):
        module = sys.modules[name]
        places = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
        if any(Path(place).parent in others for place in places):
            for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                del sys.modules[each]


def _described(exc: BaseException, path: Path, folder: Path) -> str:
    """The innermost line of the project's own that had a part in the error."""
    places = [(each.filename, each.lineno) for each in traceback.extract_tb(exc.__traceback__)]
    what = f"{type(exc).__name__}: {exc}"
    if isinstance(exc, SyntaxError):
        places.append((exc.filename or "", exc.lineno))
        what = f"{type(exc).__name__}: {exc.msg}"
    elif isinstance(exc, ModuleNotFoundError):
        what += "; install it where fanfold is installed"
    elif isinstance(exc, SystemExit):
        what = 'it exits while being imported; put that code under `if __name__ == "__main__":`'
    place = str(path)
    for file, line in places:
        if Path(file).is_relative_to(folder) and "site-packages" not in Path(file).parts:
            place = f"{path.parent / Path(file).relative_to(folder)}:{line}"
    return scrub(f"{place}: {what}")
