"""The pipelines that a project's folder exports."""

import copy
import logging
from pathlib import Path

from fanfold.engine.errors import SettingsError
from fanfold.pipelines.composition import as_pipeline
from fanfold.pipelines.configuration import defaults
from fanfold.pipelines.loading import exported
from fanfold.pipelines.nodes import Node
from fanfold.project.survey import PIPELINES_FILE

log = logging.getLogger("fanfold")


def load_pipelines(folder: Path, *, required: bool) -> dict[str, Node]:
    """Load the folder's pipelines, by exported name.

    They are `required` of a folder with no agents. Raises `FanfoldError`.
    """
    file = folder / PIPELINES_FILE
    found = exported(file) if file.exists() else {}
    if defaults.overrides:
        log.warning(
            "warning: configure() has no effect on the pipelines of a server or worker; set %s in "
            "fanfold.toml",
            ", ".join(f"`{key}`" for key in defaults.overrides),
        )
    if required and not found:
        raise SettingsError(
            f"{folder} has no agents, and its {PIPELINES_FILE} exports no pipeline; "
            "give one a module-level name, as in `job = pipeline(...)`"
        )
    return {name: under_name(node, name) for name, node in found.items()}


def under_name(node: Node, name: str) -> Node:
    """A node with the same steps at the same paths, whose runs are listed as `name`."""
    named = copy.copy(as_pipeline(node))
    named.name = name
    return named
