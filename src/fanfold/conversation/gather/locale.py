"""Where and when the customer is, as far as the host has said."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from fanfold.conversation import events
from fanfold.conversation.context import AgentContext
from fanfold.conversation.language import Language, language_of
from fanfold.conversation.language.text import Text

_LOCALE = re.compile(r"([A-Za-z]{2,3})(?:[-_][A-Za-z]{4})?(?:[-_]([A-Za-z]{2}))?(?![A-Za-z])")


@dataclass(frozen=True, slots=True)
class CustomerLocale:
    """The customer's locale. `now` is in the customer's `zone`, or in UTC if that is unknown."""

    now: datetime
    zone: ZoneInfo | None = None
    language: str = "en"
    region: str | None = None
    cues: Language = field(default_factory=lambda: language_of("en"))

    def text(self, message: str) -> Text:
        return Text(message, self.cues)


def locale_of(ctx: AgentContext) -> CustomerLocale:
    now, zone = ctx.scope.now(), None
    if name := _setting(ctx, "timezone"):
        try:
            zone = ZoneInfo(name)
            now = now.astimezone(zone)
        except (KeyError, ValueError, OSError):
            if not ctx.scope.count(" unknown timezone"):
                ctx.trace(events.unknown_timezone, timezone=name)
    language, region = _language_and_region(ctx)
    cues = ctx.services.locales.cues(language, ctx.locale_tags())
    return CustomerLocale(now, zone, language, region, cues)


def language_for(ctx: AgentContext) -> Language:
    """The cue words of the customer's language."""
    return ctx.services.locales.cues(_language_and_region(ctx)[0], ctx.locale_tags())


def _language_and_region(ctx: AgentContext) -> tuple[str, str | None]:
    chosen = _setting(ctx, "locale") or ctx.thread.progress.language or _setting(ctx, "language")
    locale = _LOCALE.match(chosen or ctx.agent.language or "")
    return ("en", None) if locale is None else (locale[1].lower(), locale[2] and locale[2].upper())


def _setting(ctx: AgentContext, name: str) -> str | None:
    value = ctx.scope.run.caller.context.get(name)
    return value if value and isinstance(value, str) else None
