"""A scenario's mocks, in place of tools and connections."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from fanfold.abl.program.tools import HttpBinding, McpBinding
from fanfold.abl.program.tools import Tool as Declared
from fanfold.conversation.lookup_tables import RemoteTable, Table
from fanfold.conversation.services import Connection, Services
from fanfold.engine.errors import StepError
from fanfold.engine.scope import Scope
from fanfold.testing.scenarios.cases import ScenarioCase
from fanfold.testing.scenarios.compare import matches
from fanfold.testing.scenarios.schema import Mock
from fanfold.tools.tool import Arguments, Tool


class ToolMocks:
    """A scenario's mocked tools.

    `calls` lists each tool's arguments. `fault` is told of a call that has no mock.
    """

    def __init__(self, case: ScenarioCase, fault: Callable[[str], None]) -> None:
        self._case, self._fault = case, fault
        self._made: Counter[tuple[str, tuple[int, ...]]] = Counter()
        self.calls: dict[str, list[Any]] = {}

    def tool(self, services: Services, declared: Declared, tool: Tool) -> Tool:
        remote = isinstance(declared.binding, HttpBinding | McpBinding)
        remote |= tool.name in services.settings.tools or tool.takes_steps
        acts = tool.side_effects or declared.side_effects
        harmless = not (remote or acts or self._case.scenario.strict)
        return self._mocked(tool, harmless=harmless)

    def table(self, table: Table) -> Table:
        if not isinstance(table, RemoteTable):
            return table
        return replace(table, tool=self._mocked(table.tool, harmless=False))

    def _mocked(self, tool: Tool, *, harmless: bool) -> Tool:
        async def call(scope: Scope, arguments: Arguments) -> Any:
            real = partial(tool.call, scope, arguments)
            return await self._call(tool.name, dict(arguments), real, harmless=harmless)

        return replace(tool, call=call)

    def connection(self, name: str, real: Connection) -> Connection:
        return lambda payload: self._call(name, payload, partial(real, payload), harmless=False)

    async def _call(
        self, name: str, arguments: Any, real: Callable[[], Awaitable[Any]], *, harmless: bool
    ) -> Any:
        self.calls.setdefault(name, []).append(arguments)
        if not (mocks := self._case.scenario.tools.get(name)):
            if harmless:
                return await real()
            why = "has no mock" if self._case.scenario.strict else "reaches outside"
            fix = "mock it under `tools`, or give it `real: true`"
            self._fault(f"{self._case.at()}: `{name}` {why}, so it was not run; {fix}")
            raise StepError(f"{name} is not mocked", permanent=True)
        mock = self._next(name, mocks, arguments)
        await asyncio.sleep(mock.delay)
        if mock.error is not None and (mock.code or mock.in_doubt):
            code = mock.code or "error"
            raise StepError(mock.error, code=code, permanent=True, may_have_acted=mock.in_doubt)
        if mock.error is not None:
            raise RuntimeError(mock.error)
        unspoken = harmless and "result" not in mock.model_fields_set
        return await real() if mock.real or unspoken else mock.result

    def _next(self, name: str, mocks: Sequence[Mock], arguments: Arguments) -> Mock:
        """Those that fit the arguments best serve successive calls, and the last all further."""
        fits = [_fit(mock, arguments) for mock in mocks]
        most = max(fits)
        best = tuple(at for at, fit in enumerate(fits) if fit == most)
        self._made[name, best] += 1
        return mocks[best[min(self._made[name, best], len(best)) - 1]]


def _fit(mock: Mock, arguments: Arguments) -> int:
    return sum(
        1 if matches({key: value}, arguments) else -1 for key, value in mock.arguments.items()
    )
