"""Keeping what is `MODEL_VISIBLE: false` out of what a model is sent.

A hidden path is left out of the variables. Its value may also be repeated elsewhere, as when a tool
echoes it, and such a copy is known by its text.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.paths import (
    below,
    is_within,
    overlaps,
    values_at,
    with_any_item,
    without,
)
from fanfold.abl.expressions.values import Json, get_path, to_text
from fanfold.abl.program import Program
from fanfold.conversation.context import AgentContext
from fanfold.conversation.state.thread import HistoryEntry, Thread
from fanfold.engine.redaction import HIDDEN, Redactor, map_leaves, spellings

# A shorter text would be found in sentences that have nothing to do with the value.
_SHORTEST_CODE = 4
_SHORTEST_PHRASE = 20


class Copies:
    """Hides copies of hidden values: `texts` wherever they stand, and `words` as whole values."""

    def __init__(self, texts: Iterable[str] = (), words: Iterable[str] = ()) -> None:
        self._texts = {text: text.casefold() for text in texts}
        self._words = frozenset(words)

    def __call__(self, data: Json) -> Json:
        if not (self._texts or self._words):
            return data
        # One search of the whole spares each leaf a search for every text.
        whole = "\n".join([*spellings(data), to_text(data)])
        return map_leaves(data, Copies(self.found_in(whole), self._words)._leaf)

    def found_in(self, text: str) -> list[str]:
        folded = text.casefold()
        return sorted(each for each, its in self._texts.items() if its in folded)

    def _leaf(self, leaf: str | float) -> Json:
        if leaf in self._words or leaf in self._texts:
            return HIDDEN
        found = self.found_in(str(leaf))
        return Redactor(found)(leaf) if found else leaf


_NO_COPIES = Copies()


def copies(ctx: AgentContext) -> Copies:
    """Return the finder of copies of what the agent and its children hold.

    A declared, visible variable may show its value.
    """
    return _copies(ctx, ctx.thread.walk()) if ctx.services.program.hides_values else _NO_COPIES


def _copies(ctx: AgentContext, threads: Iterable[Thread], more: Iterable[str] = ()) -> Copies:
    program, context = ctx.services.program, ctx.scope.run.caller.context
    texts, words = set(more), set[str]()
    for thread in threads:
        texts.update(thread.progress.rules.withheld)
        hidden, places = program.access(thread.agent).hidden, (thread.variables, context)
        for value in (v for place in places for path in hidden for v in values_at(place, path)):
            texts.update(filter(is_distinctive, spellings(value)))
            words.update([value] if isinstance(value, str) and value else [])
    shown = declared_texts(ctx)
    return Copies(texts - shown, words - shown)


def is_hidden(ctx: AgentContext, path: str) -> bool:
    return overlaps(path, ctx.model_access.hidden)


def visible(ctx: AgentContext, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return named values, less the hidden paths and any copy of what those hold."""
    hide, kept = copies(ctx), without(values, ctx.model_access.hidden)
    return {name: hide(value) for name, value in kept.items()}


def visible_result(ctx: AgentContext, tool: str, result: Json) -> Json:
    """A tool's result, less the parts that go into hidden variables."""
    hidden = ctx.model_access.hidden
    if any(is_within(tool, path) for path in hidden):
        return HIDDEN
    return copies(ctx)(without(result, below(hidden, tool)))


def visible_history(ctx: AgentContext) -> Sequence[HistoryEntry]:
    if (hide := copies(ctx)) is _NO_COPIES:
        return ctx.thread.history
    return [said.model_copy(update={"text": hide(said.text)}) for said in ctx.thread.history]


def note_withheld(ctx: AgentContext) -> None:
    """Keep the hidden texts that stand in the history or in a visible variable, as their own
    variables may change or go.
    """
    if ctx.services.program.hides_values:
        said = [each.text for each in ctx.thread.history]
        kept = spellings(without(ctx.thread.variables, ctx.model_access.hidden))
        ctx.thread.progress.rules.withheld = copies(ctx).found_in("\n".join([*said, *kept]))


def withhold(ctx: AgentContext, texts: Iterable[str]) -> None:
    """Keep texts that the customer is shown from the models that later read the history."""
    own = ctx.thread.progress.rules.withheld
    own += [text for text in dict.fromkeys(texts) if text not in own]


def withhold_from(child: AgentContext, caller: AgentContext, more: Iterable[str]) -> None:
    """Have a child hide its caller's hidden values, and `more`, in the texts that it is given.

    What the caller's other children hold is left aside, as they end in no fixed order.
    """
    if caller.services.program.hides_values:
        given = (child.message, caller.message, child.thread.earlier_results)
        hide = _copies(caller, [caller.thread], more)
        withhold(child, hide.found_in("\n".join(filter(None, given))))


def reads_hidden(ctx: AgentContext, paths: Iterable[str], env: Env) -> bool:
    """Whether any of the paths is hidden, or has a hidden part that is there now."""
    hidden = ctx.model_access.hidden
    for path in paths:
        for spelt in with_any_item(path):
            if any(is_within(spelt, each) for each in hidden):
                return True
            parts = (f"{path}.{rest}" for rest in below(hidden, spelt))
            if any(v is not None for part in parts for v in values_at(env.variables, part)):
                return True
    return False


def declared_texts(ctx: AgentContext) -> set[str]:
    """The values that a declared, visible variable shows to the model anyway."""
    return set(spellings(_declared_visible(ctx.services.program, ctx.thread)))


def _declared_visible(program: Program, thread: Thread) -> list[Json]:
    if (agent := program.agents.get(thread.agent)) is None:
        return []
    kept = without(thread.variables, program.access(thread.agent).hidden)
    declared = (*agent.memory.session, *agent.memory.persistent, *agent.fields)
    return [get_path(kept, path) for path in declared]


def is_distinctive(text: str) -> bool:
    is_code = len(text) >= _SHORTEST_CODE and any(each.isdigit() or each == "@" for each in text)
    return is_code or len(text) >= _SHORTEST_PHRASE
