"""Showing the customer a hidden value, without the models that later read the text seeing it."""

import re

from fanfold.abl.expressions.compiled import Template
from fanfold.abl.expressions.env import Env
from fanfold.conversation.context import AgentContext
from fanfold.conversation.rules.sensitive import masked
from fanfold.conversation.visibility import short_values, withhold


def render_for_customer(ctx: AgentContext, template: Template, env: Env) -> str:
    """Its text. A short hidden value in it is withheld together with the word on each side."""
    text = template.render(env)
    for each in short_values(ctx, template, env):
        phrase = re.compile(rf"(?<!\S)(?:\S+ )?\S*{re.escape(each)}\S*(?: \S+)?", re.IGNORECASE)
        withhold(ctx, [*phrase.findall(text), *phrase.findall(masked(ctx, text))])
    return text
