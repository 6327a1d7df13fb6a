import runpy
from pathlib import Path


def test_every_published_project_has_a_conversation_test(shared):
    corpus = shared / "samples" / "corpus"
    projects = {folder.parent.relative_to(corpus).as_posix() for folder in corpus.rglob("agents")}
    modules = map(runpy.run_path, Path(__file__).parent.glob("test_*.py"))
    marks = (mark for each in modules for test in each.values() for mark in marks_of(test))
    assert {mark.args[0] for mark in marks if mark.name == "corpus"} == projects


def marks_of(test):
    return getattr(test, "__dict__", {}).get("pytestmark", ())
