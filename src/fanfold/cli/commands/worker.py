from pathlib import Path

from fanfold.cli.commands.serve import show_log
from fanfold.cli.options import ModelName, ProjectPath, StoreUrl


def worker(project: ProjectPath, model: ModelName = None, store: StoreUrl = None) -> None:
    """Execute a cluster's runs, until stopped.

    It needs `temporal` under [cluster], or FANFOLD_TEMPORAL, and a PostgreSQL store.

    \b
    Example:
      FANFOLD_TEMPORAL=127.0.0.1:7233 fanfold worker desk --store postgresql://fanfold@db/fanfold
    """
    import asyncio

    from fanfold.project.worker import ProjectWorker

    show_log()
    asyncio.run(ProjectWorker(Path(project).expanduser(), {"model": model, "store": store}).work())
