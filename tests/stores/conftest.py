from contextlib import nullcontext

import pytest

from fanfold.stores.urls import open_store
from tests.services import new_database


@pytest.fixture(params=["memory", "sqlite", pytest.param("postgresql", marks=pytest.mark.services)])
async def store(request):
    """Each kind of store. Every test that takes this is part of their one contract."""
    kind = request.param
    async with new_database() if kind == "postgresql" else nullcontext(f"{kind}://") as url:
        opened = open_store(url)
        yield opened
        await opened.aclose()


@pytest.fixture
async def database():
    """The URL of a blank PostgreSQL database."""
    async with new_database() as url:
        yield url
