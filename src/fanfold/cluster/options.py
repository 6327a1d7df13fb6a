"""The `[cluster]` settings."""

from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True)
class Cluster:
    """The `[cluster]` table.

    `tls` is on by default if there is an API key or any other `tls_` key.
    """

    temporal: str | None = None
    heartbeat_timeout: Annotated[float, "seconds"] = 15
    namespace: str = "default"
    task_queue: str = "fanfold"
    worker_capacity: Annotated[int, (1, 100_000)] = 100
    api_key_env: str | None = None
    tls: bool | None = None
    tls_ca: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    tls_server_name: str | None = None
