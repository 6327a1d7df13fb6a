"""Where and when the customer is, as far as the host has said."""

import re
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from fanfold.abl.expressions.values import get_path
from fanfold.conversation.context import AgentContext
from fanfold.conversation.language import language_of
from fanfold.conversation.language.text import Text

_LOCALE = re.compile(r"([A-Za-z]{2,3})(?:[-_][A-Za-z]{4})?(?:[-_]([A-Za-z]{2}))?(?![A-Za-z])")


@dataclass(frozen=True, slots=True)
class CustomerLocale:
    """`now` is in the customer's `zone`, or in UTC if that is unknown."""

    now: datetime
    zone: ZoneInfo | None = None
    language: str = "en"
    region: str | None = None

    def text(self, message: str) -> Text:
        return Text(message, language_of(self.language))


def locale_of(ctx: AgentContext) -> CustomerLocale:
    variables = ctx.env().variables

    def setting(name: str) -> str | None:
        paths = (f"session.interaction.current.{name}", f"session.{name}")
        values = (get_path(variables, path) for path in paths)
        return next((value for value in values if value and isinstance(value, str)), None)

    now, zone = ctx.scope.now(), None
    if name := setting("timezone"):
        try:
            zone = ZoneInfo(name)
            now = now.astimezone(zone)
        except (KeyError, ValueError, OSError):
            ctx.trace("unknown_timezone", timezone=name)
    locale = _LOCALE.match(setting("locale") or setting("language") or ctx.agent.language or "")
    if locale is None:
        return CustomerLocale(now, zone)
    return CustomerLocale(now, zone, locale[1].lower(), locale[2] and locale[2].upper())
