"""The connection to Temporal. Only digests of ids are sent over it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from fanfold.cluster.options import Cluster
from fanfold.cluster.workflow import SIGNAL, WORKFLOW, RunLine
from fanfold.engine.errors import SettingsError, Unreachable
from fanfold.engine.handover import line_key
from fanfold.engine.redaction import keep_secret, scrub

ANSWER_SECONDS = 4.0

_ADVICE = {
    RPCStatusCode.NOT_FOUND: "create that namespace, or check `namespace` under [cluster]",
    RPCStatusCode.UNAUTHENTICATED: "check the key that `api_key_env` under [cluster] names",
    RPCStatusCode.PERMISSION_DENIED: "check `namespace` and the credentials under [cluster]",
}


class Temporal:
    """Connects on first use, and serves any event loop. Its methods raise `Unreachable`."""

    def __init__(self, options: Cluster, folder: Path) -> None:
        self.options = options
        self.batch_queue = f"{options.task_queue}.batches"
        """A run that waits for its batches can then never hold the last place that they need."""
        self._api_key = _api_key(options)
        self._tls = _tls(options, folder)
        self._client: Client | None = None

    async def client(self) -> Client:
        if self._client is None:
            async with self._asking():
                self._client = await Client.connect(
                    self.options.temporal or "",
                    namespace=self.options.namespace,
                    api_key=self._api_key,
                    tls=self._tls,
                    runtime=_runtime(),
                )
        return self._client

    async def check(self) -> None:
        client = await self.client()
        async with self._asking():
            asked = DescribeNamespaceRequest(namespace=self.options.namespace)
            await client.workflow_service.describe_namespace(asked)

    async def wake(self, line: str, *, batch: bool) -> None:
        """Have a worker look at this line. Doing so needlessly is harmless."""
        client, options = await self.client(), self.options
        queue = self.batch_queue if batch else options.task_queue
        key = line_key(line, options.task_queue)
        async with self._asking():
            await client.start_workflow(
                WORKFLOW,
                RunLine(key, queue, options.heartbeat_timeout),
                id=f"{options.task_queue}/{key}",
                task_queue=options.task_queue,
                start_signal=SIGNAL,
                # A frozen worker can swallow a workflow's task just as well as an activity.
                task_timeout=timedelta(seconds=min(10, max(1, options.heartbeat_timeout))),
                rpc_timeout=timedelta(seconds=ANSWER_SECONDS),
            )

    @asynccontextmanager
    async def _asking(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                yield
        except (TimeoutError, RuntimeError, ValueError, RPCError) as exc:
            name, cause = f"Temporal at {self.options.temporal}", scrub(str(exc)) or "no answer"
            if isinstance(exc, RPCError) and exc.status in _ADVICE:
                raise Unreachable(f"{name} refused: {cause}; {_ADVICE[exc.status]}") from None
            raise Unreachable(
                f"{name} cannot be reached ({cause:.300}); "
                "see that it is running there, and check the settings under [cluster]"
            ) from None


@cache
def _runtime() -> Runtime:
    """Silent, since its own log would go to standard output."""
    return Runtime(telemetry=TelemetryConfig(logging=None), worker_heartbeat_interval=None)


def _api_key(options: Cluster) -> str | None:
    if options.api_key_env is None:
        return None
    if not (key := os.environ.get(options.api_key_env, "").strip()):
        raise SettingsError(f"set {options.api_key_env}, which `api_key_env` under [cluster] names")
    return keep_secret(key)


def _tls(options: Cluster, folder: Path) -> TLSConfig | bool:
    def read(key: str) -> bytes | None:
        name = getattr(options, key)
        try:
            return None if name is None else (folder / Path(name).expanduser()).read_bytes()
        except OSError as exc:
            raise SettingsError(f"`{key}` under [cluster] cannot be read: {exc}") from None

    if (options.tls_cert is None) != (options.tls_key is None):
        raise SettingsError("`tls_cert` and `tls_key` under [cluster] go together; give both")
    implied = options.tls_ca or options.tls_cert or options.tls_server_name
    if options.tls is False and implied:
        raise SettingsError("[cluster] has `tls = false` beside other `tls_` keys; remove one")
    if not (options.tls or (options.tls is None and (implied or options.api_key_env))):
        return False
    return TLSConfig(
        server_root_ca_cert=read("tls_ca"),
        domain=options.tls_server_name,
        client_cert=read("tls_cert"),
        client_private_key=read("tls_key"),
    )
