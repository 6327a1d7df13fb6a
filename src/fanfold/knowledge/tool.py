"""A library as a tool."""

from functools import partial
from typing import Any

from fanfold.engine.errors import StepError
from fanfold.engine.scope import Scope
from fanfold.engine.threads import in_thread
from fanfold.knowledge.library import Library
from fanfold.tools.tool import Arguments, Tool

DESCRIPTION = (
    "Search the help articles for one question of the customer's. Answer only from the text that "
    "it returns. If it finds nothing, say that you do not know."
)
PARAMETERS = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "The question, in their words."}},
    "required": ["query"],
    "additionalProperties": False,
}


def search_tool(name: str, library: Library, *, listed: bool = False) -> Tool:
    """Make a tool that searches `library`.

    With `listed`, the result also has all its passages in one list, as `results`.
    """

    async def call(_: Scope, arguments: Arguments) -> Any:
        if not isinstance(query := arguments.get("query"), str):
            why = f"{name} needs `query`, a text"
            raise StepError(why, code="validation_error", permanent=True)
        result = await in_thread(partial(library.search, query))
        if not listed:
            return result
        best = {key: value for key, value in result.items() if key not in ("found", "others")}
        return {**result, "results": [best, *result["others"]] if result["found"] else []}

    return Tool(name, DESCRIPTION, PARAMETERS, call)
