"""Showing the customer a hidden value, without the models that later read the text seeing it."""

import re
from dataclasses import replace

from fanfold.abl.expressions.compiled import Template
from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.sources import inserts
from fanfold.abl.expressions.values import Json, to_text
from fanfold.conversation.context import AgentContext
from fanfold.conversation.rules.sensitive import masked
from fanfold.conversation.visibility import declared_texts, is_distinctive, reads_hidden, withhold


def render_for_customer(ctx: AgentContext, template: Template, env: Env) -> str:
    """Render a template. Whatever an insert that reads a hidden path gives is withheld from models.

    If that is short, it is withheld together with the word on each side.
    """
    if not ctx.model_access.hidden:
        return template.render(env)
    hidden = {node for node, paths in inserts(template.tree) if reads_hidden(ctx, paths, env)}
    given: set[str] = set()

    def note(node: object, value: Json) -> None:
        if node in hidden:
            given.add(to_text(value).strip())

    text = template.render(replace(env, on_insert=note))
    for each in sorted(given - {""} - declared_texts(ctx)):
        if is_distinctive(each):
            withhold(ctx, [each])
            continue
        phrase = re.compile(rf"(?<!\S)(?:\S+ )?\S*{re.escape(each)}\S*(?: \S+)?", re.IGNORECASE)
        withhold(ctx, [*phrase.findall(text), *phrase.findall(masked(ctx, text))])
    return text
