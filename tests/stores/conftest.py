import pytest

from fanfold.stores.urls import open_store


@pytest.fixture(params=["memory://", "sqlite://"])
async def store(request):
    """Each kind of store. Every test that takes this is part of their one contract."""
    opened = open_store(request.param)
    yield opened
    await opened.aclose()
