import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of published samples and public data, kept beside the checkout."""
    if not (SHARED / "samples").is_dir():
        pytest.skip("needs the published samples in ../shared, which is not part of the project")
    return SHARED


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Keep each test away from the developer's keys, settings and store."""
    for name in os.environ:
        if name.startswith(("FANFOLD_", "OPENAI_", "ANTHROPIC_", "OTEL_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FANFOLD_SECRET_KEY", "0123456789abcdef" * 4)
    monkeypatch.chdir(tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under REQUIRE_ALL_TESTS, as in CI, a test that skips fails."""
    report = yield
    if report.skipped and os.environ.get("REQUIRE_ALL_TESTS"):
        report.outcome = "failed"
        report.longrepr = f"this test may not be skipped here: {report.longrepr}"
    return report
