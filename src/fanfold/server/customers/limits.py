"""Rate limits on customers' sessions and messages. The counts are kept in the store."""

import math
import uuid

from fanfold.engine.codec import digest
from fanfold.engine.customers import Allowance, Token
from fanfold.server.problems import Problem
from fanfold.server.service import Service

_MINUTE, _HOUR = 60, 3600


async def count_session(service: Service, visitor: str) -> None:
    """Count a new session against an anonymous visitor's limits. Raises `Problem` past a limit."""
    whose = {"anonymous_sessions_per_hour": "", "visitor_sessions_per_hour": visitor}
    await _count(service, "new conversations", whose, uuid.uuid4().hex)


async def count_message(service: Service, token: Token, visitor: str, run: str) -> None:
    """A message that is sent again has the same `run`, and counts once."""
    shared = {"anonymous_messages_per_hour": "", "visitor_messages_per_hour": visitor}
    own = dict.fromkeys(("messages_per_minute", "messages_per_hour"), digest(token.conversation))
    await _count(service, "messages", shared | own if token.anonymous else own, digest(run))


async def _count(service: Service, what: str, whose: dict[str, str], item: str) -> None:
    """`whose` has, for each setting that applies, the one whom it is counted against."""
    settings = {
        Allowance(
            f"{setting}/{owner}",
            getattr(service.settings.server, setting),
            _MINUTE if setting.endswith("minute") else _HOUR,
        ): setting
        for setting, owner in whose.items()
    }
    if (spent := await service.store.spend(list(settings), item)) is not None:
        # A request that began later, in another process, may have been counted first.
        wait = math.ceil(min(spent.wait, spent.allowance.seconds))
        detail = f"too many {what}; try again in {wait:,} s"
        headers = {"Retry-After": str(wait)}
        raise Problem(429, "rate_limited", detail, headers, limit=settings[spent.allowance])
