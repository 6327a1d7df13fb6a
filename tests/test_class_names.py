"""No two classes share a name without a reason."""

import ast
from collections import defaultdict
from pathlib import Path

import fanfold

ROOT = Path(fanfold.__file__).parent

# For each reason, the classes that may have the name of one other class, by module or package.
NAMESAKES = {
    "It is named for the ABL construct that it holds.": {
        "abl.program": """
            Body Button Call Escalation Flow History HttpBinding Intent McpBinding Pipeline
            Profile RetryPolicy Step Tool
        """,
    },
    "It has the usual name of a parser's part.": {
        "abl.expressions": "Choice Node Text Token",
    },
    "Its name is that of a schema in the published OpenAPI document.": {
        "server.schemas": "Accepted Doubt Escalation Label Message Run Runs Waiting",
        "server.customers.schemas": "CustomerMessage Reply",
        "project.review": "Group",
        "conversation.result": "Action Question",
    },
    "It is exported under this name.": {"pipelines.compat.tracing": "Span"},
    "The registry loads the class of this name from each wire format's module.": {
        "models.anthropic": "Adapter",
        "models.litellm": "Adapter",
    },
    "It implements the engine's protocol of this name.": {"stores.postgres": "Handovers Notices"},
}


def modules_by_class():
    found = defaultdict(list)
    for file in sorted(ROOT.rglob("*.py")):
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                found[node.name].append(".".join(file.relative_to(ROOT).with_suffix("").parts))
    return found


def test_classes_share_a_name_only_for_a_listed_reason():
    shared = {name: modules for name, modules in modules_by_class().items() if len(modules) > 1}
    for places in NAMESAKES.values():
        for place, names in places.items():
            for name in names.split():
                listed = [
                    each for each in shared.get(name, ()) if f"{each}.".startswith(f"{place}.")
                ]
                assert len(listed) == 1, f"{place} has no {name} with a namesake"
                shared[name].remove(listed[0])
    assert {name: modules for name, modules in shared.items() if len(modules) > 1} == {}
