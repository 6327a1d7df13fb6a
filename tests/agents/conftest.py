import warnings
from contextlib import AsyncExitStack
from datetime import timedelta
from textwrap import dedent

import pytest

from fanfold import Project
from fanfold.engine.scope import Scope


@pytest.fixture
async def load(tmp_path):
    """Load ABL texts, or files in place, as a project. Loading again is a restart."""
    folder = tmp_path / "project" / "agents"
    folder.mkdir(parents=True)
    async with AsyncExitStack() as stack:

        async def load(*sources, tools=(), store="memory://", **settings):
            for index, source in enumerate(sources):
                path = folder / f"{index}.agent.abl"
                if isinstance(source, str):
                    path.write_text(dedent(source), encoding="utf-8")
                else:
                    path.symlink_to(source)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                bound = {tool.__name__: tool for tool in tools}
                project = Project.load(folder.parent, tools=bound, store=store, **settings)
            return await stack.enter_async_context(project)

        yield load


@pytest.fixture
def chat_with(load):
    async def chat_with(*sources, channel=None, context=None, variables=None, **settings):
        project = await load(*sources, **settings)
        return project.conversation("c", channel=channel, context=context, variables=variables)

    return chat_with


@pytest.fixture
def disk(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture
def later(monkeypatch):
    """Move the clock that turns see forward."""

    def later(**by):
        now = Scope.now
        monkeypatch.setattr(Scope, "now", lambda scope: now(scope) + timedelta(**by))

    return later
