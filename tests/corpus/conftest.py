import pytest


@pytest.fixture
def corpus_folder(request, shared, tmp_path):
    """A writable copy of the published project that the test's `corpus` mark names."""
    (name,) = request.node.get_closest_marker("corpus").args
    source, folder = shared / "samples" / "corpus" / name, tmp_path / "project"
    (folder / "agents").mkdir(parents=True)
    for file in (source / "agents").iterdir():
        (folder / "agents" / file.name).write_bytes(file.read_bytes())
    return folder
