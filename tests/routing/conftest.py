import warnings

import pytest

from fanfold import Project
from tests.routing.hotel import WORDS, specialist


class Hotel:
    """Writes and loads a project. Loading again stands for a restart: only the store is kept."""

    def __init__(self, folder):
        self.folder = folder
        self.called = []
        self.projects = []

    def write(self, *sections, agents=None, examples=None):
        (self.folder / "agents").mkdir(parents=True, exist_ok=True)
        desk = 'SUPERVISOR: Desk\nGOAL: "Look after guests"\n' + "".join(sections)
        self.agents = {name: specialist(name) for name in WORDS} | (agents or {})
        for name, text in ({"Desk": desk} | self.agents).items():
            (self.folder / "agents" / f"{name}.agent.abl").write_text(text)
        if examples:
            (self.folder / "examples.jsonl").write_text(examples)

    def load(self, model=None, tools=None, **settings):
        usual = {name.lower(): self._tool(name) for name in self.agents}
        with warnings.catch_warnings(action="ignore"):
            project = Project.load(
                self.folder,
                **{"entry": "Desk", "model": model} | settings,
                tools=usual | (tools or {}),
            )
        self.projects.append(project)
        return project

    def chat(self, model=None, tools=None, variables=None, **settings):
        return self.load(model, tools, **settings).conversation("guest", variables=variables)

    def __call__(self, *sections, agents=None, examples=None, **options):
        self.write(*sections, agents=agents, examples=examples)
        return self.chat(**options)

    def _tool(self, name):
        async def tool():
            self.called.append(name)
            return {"text": f"{name} is done."}

        return tool


@pytest.fixture
async def hotel(tmp_path):
    hotel = Hotel(tmp_path / "hotel")
    yield hotel
    for project in hotel.projects:
        await project.aclose()
