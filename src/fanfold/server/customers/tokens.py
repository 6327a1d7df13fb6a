"""Customers' tokens: issuing and verifying them."""

import asyncio
import hashlib
import re
import secrets
import time
from contextlib import suppress

from fanfold.engine.customers import Token
from fanfold.engine.errors import StoreError
from fanfold.engine.redaction import HIDDEN
from fanfold.server.problems import Problem
from fanfold.server.service import Service

_PREFIX = "fct_"  # so that a scanner for leaked secrets can know one
_TOKEN = re.compile(_PREFIX + r"[\w-]{43}", re.ASCII)
_SWEEP_SECONDS = 60


async def issue(
    service: Service, conversation: str, ttl: float, *, anonymous: bool
) -> tuple[str, Token]:
    """The secret for its holder, and what is stored of it."""
    secret = _PREFIX + secrets.token_urlsafe(32)
    token = Token(_digest(secret.encode()), conversation, time.time() + ttl, anonymous)
    if not await service.store.add_token(token):
        raise Problem(409, "cancelled", "the conversation was erased meanwhile; send this again")
    return secret, token


async def token_for(service: Service, secret: bytes) -> Token:
    """Raises `Problem`, which is the same whatever is wrong with it."""
    return await _valid(service, _digest(secret))


async def check_still_valid(service: Service, token: Token) -> None:
    """Call it after reading: the id of an erased conversation may by then be another's."""
    await _valid(service, token.digest)


def without_tokens(text: str) -> str:
    return _TOKEN.sub(HIDDEN, text)


def unauthorized() -> Problem:
    detail = (
        "the token is missing, wrong or no longer valid; "
        "get one from POST /v1/sessions, and send it as `Authorization: Bearer TOKEN`"
    )
    return Problem(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})


async def sweep_expired(service: Service) -> None:
    """Runs until it is cancelled."""
    while True:
        with suppress(StoreError):
            await service.store.drop_expired()
        await asyncio.sleep(_SWEEP_SECONDS)


async def _valid(service: Service, digest: str) -> Token:
    token = await service.store.token(digest)
    if token is None or (token.anonymous and not service.settings.server.anonymous):
        raise unauthorized()
    return token


def _digest(secret: bytes) -> str:
    """A token is 256 random bits, so a fast hash with no salt is enough."""
    return hashlib.sha256(secret).hexdigest()
