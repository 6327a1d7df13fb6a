"""The project that `fanfold new` writes: everything under `files/`."""

import json
from pathlib import Path

from fanfold.engine.errors import SettingsError
from fanfold.settings import Settings
from fanfold.settings.projects import project_name
from fanfold.settings.source import FILE_NAME

FIRST_MESSAGE = "Where is order 1001, and can I return order 1002?"

_FILES = Path(__file__).parent / "files"
# Under its own name it would be obeyed here, by git and by build tools.
_RENAMED = {Path("gitignore"): Path(".gitignore")}


def write_starter(folder: Path) -> list[Path]:
    """Write every file or, if any is in the way, none. Gives their paths within `folder`."""
    found = (path.relative_to(_FILES) for path in _FILES.rglob("*") if path.is_file())
    sources = {_RENAMED.get(name, name): name for name in found if "__pycache__" not in name.parts}
    names = sorted(sources)
    for name in names:
        _refuse_if_taken(folder / name)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("xb") as file:
            if name == Path(FILE_NAME):
                file.write(_name_line(folder).encode())
            file.write((_FILES / sources[name]).read_bytes())
    return names


def _name_line(folder: Path) -> str:
    name = json.dumps(project_name(Settings(), folder), ensure_ascii=False)
    return f"name = {name}  # its stored conversations and memory go by this\n"


def _refuse_if_taken(path: Path) -> None:
    taken = [path] if path.exists() or path.is_symlink() else []
    taken += [parent for parent in path.parents if parent.exists() and not parent.is_dir()]
    if taken:
        raise SettingsError(f"{taken[0]} exists already, so nothing was written; name a new folder")
