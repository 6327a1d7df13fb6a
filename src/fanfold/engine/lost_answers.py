"""Whether an exception leaves it open that a call has acted.

A function's own exception is its answer. One that comes of a network library is not, unless it
shows that nothing was sent or that the target refused. The libraries are known by name, since none
of them need be installed, and SDKs keep their errors as causes.
"""

import json
import re
import socket
import ssl
import subprocess
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from traceback import walk_tb

from fanfold.engine.errors import StepError

_LOST = (
    TimeoutError,
    ConnectionResetError,
    ConnectionAbortedError,
    BrokenPipeError,
    EOFError,
    json.JSONDecodeError,
    subprocess.TimeoutExpired,
)
_UNSENT = (ConnectionRefusedError, socket.gaierror, ssl.SSLCertVerificationError)
_LIBRARIES = frozenset(
    [
        "aiohttp",
        "curl_cffi",
        "grpc",
        "h11",
        "h2",
        "http",
        "httpcore",
        "httplib2",
        "httpx",
        "niquests",
        "requests",
        "smtplib",
        "ssl",
        "urllib",
        "urllib3",
        "websockets",
        "xmlrpc",
    ]
)
_DRIVERS = frozenset(
    """MySQLdb aio_pika aiokafka aiomysql aiormq asyncmy asyncpg cassandra clickhouse_driver kafka
    mariadb mysql nats neo4j oracledb paramiko pg8000 pika psycopg psycopg2 pymongo pymssql pymysql
    pyodbc redis snowflake valkey""".split()  # noqa: SIM905
)
"""Most of their errors are refusals, and a lost connection has no cause to tell it by."""
_CUT_OFF = re.compile(
    r"connection.{0,40}(closed|lost|reset|broken|terminated)|(closed|lost).{0,20}connection|"
    r"gone away|link failure|network error|SSL SYSCALL|consuming input|while reading from",
    re.IGNORECASE,
)
_CUT_OFF_CLASS = re.compile("Timeout|TimedOut|AutoReconnect|Lost|ConnectionClosed|IncompleteCommit")
_CUT_OFF_STATES = re.compile("08(?!00[14])|57P0[12]|40003")
_BEFORE_SENDING = frozenset(
    [
        "ClientConnectorError",
        "ConnectError",
        "InvalidSchema",
        "InvalidURL",
        "LocationValueError",
        "MissingSchema",
        "NewConnectionError",
        "PoolTimeout",
        "SMTPAuthenticationError",
        "SMTPConnectError",
        "SMTPRecipientsRefused",
        "ServerSelectionTimeoutError",
        "UnsupportedProtocol",
        "WaitQueueTimeoutError",
    ]
)
_REDIRECTING = frozenset({"resolve_redirects", "http_error_302"})
_WRAPPERS = frozenset({"ConnectionError", "MaxRetryError", "SSLError", "URLError"})
"""These are raised both before and after sending, and their cause says which."""


def status_may_have_acted(status: int) -> bool:
    """Whether a call with this HTTP error status may have acted. A 4xx, 501 or 503 is a refusal."""
    return not (400 <= status < 500 or status in (501, 503))


def may_have_acted(exc: BaseException) -> bool:
    """Whether a call that raised this may have reached its target all the same."""
    unexplained = False
    for each in _chain(exc):
        if isinstance(each, StepError):
            return each.may_have_acted
        if isinstance(each, BaseExceptionGroup) and any(map(may_have_acted, each.exceptions)):
            return True
        if isinstance(each, _LOST) or _is_broken_json(each) or _came_after_a_redirect(each):
            return True
        if _lost_a_driver_its_answer(each) or _was_cut_short(each):
            return True
        names = _library_classes(each)
        if (status := _status_of(each)) is not None:
            if status_may_have_acted(status) and (bool(names) or status >= 500):
                return True
        elif isinstance(each, _UNSENT) or not _BEFORE_SENDING.isdisjoint(names):
            unexplained = False
        elif names and names[0] not in _WRAPPERS:
            return True
        else:
            unexplained |= bool(names) or type(each) is ConnectionError
    return unexplained


def _was_cut_short(exc: BaseException) -> bool:
    """Whether the work was cancelled or has crashed, at a point that it did not choose."""
    if isinstance(exc, subprocess.CalledProcessError):
        # A signal ended it, which a shell reports as 128 and more, and `timeout` as 124.
        return exc.returncode == 124 or not 0 <= exc.returncode <= 128
    return not isinstance(exc, Exception) or isinstance(
        exc, CancelledError | BrokenExecutor | MemoryError
    )


def _lost_a_driver_its_answer(exc: BaseException) -> bool:
    names = [c.__name__ for c in type(exc).__mro__ if c.__module__.partition(".")[0] in _DRIVERS]
    if not names or not _BEFORE_SENDING.isdisjoint(names):
        return False
    if isinstance(state := getattr(exc, "sqlstate", None) or getattr(exc, "pgcode", None), str):
        return _CUT_OFF_STATES.match(state) is not None
    return bool(_CUT_OFF_CLASS.search(" ".join(names)) or _CUT_OFF.search(str(exc)))


def _is_broken_json(exc: BaseException) -> bool:
    if not any(each.__name__ == "ValidationError" for each in type(exc).__mro__):
        return False
    return "[type=json_invalid" in str(exc)  # as Pydantic has it, which may not be loaded


def _came_after_a_redirect(exc: BaseException) -> bool:
    """Whether the error followed a redirect.

    A server that has acted may send its client elsewhere, and an error there refuses nothing.
    """
    # Where the second request got no answer, only the library's own frames still know of the first.
    frames = [
        frame
        for frame, _ in walk_tb(exc.__traceback__)
        if _is_a_library(frame.f_globals.get("__name__", ""))
    ]
    histories = [getattr(each, "history", ()) for each in (exc, getattr(exc, "response", None))]
    histories += [frame.f_locals.get("history") for frame in frames]
    return any(frame.f_code.co_name in _REDIRECTING for frame in frames) or any(
        _status_of(each) in (302, 303)
        for history in histories
        if isinstance(history, list | tuple)
        for each in history
    )


def _is_a_library(module: str) -> bool:
    package = module.partition(".")[0]
    return package in _LIBRARIES or package.rstrip("0123456789") in _LIBRARIES


def _chain(exc: BaseException | None) -> Iterator[BaseException]:
    seen: list[BaseException] = []
    while exc is not None and not any(exc is each for each in seen):
        yield exc
        seen.append(exc)
        exc = exc.__cause__ or exc.__context__


def _library_classes(exc: BaseException) -> list[str]:
    """Return the names of an error's classes that are a network library's, the nearest first."""
    return [each.__name__ for each in type(exc).__mro__ if _is_a_library(each.__module__)]


def _status_of(exc: object) -> int | None:
    found = (
        getattr(holder, name, None)
        for holder in (exc, getattr(exc, "response", None))
        for name in ("status_code", "http_status", "status")
    )
    return next((each for each in found if isinstance(each, int) and 100 <= each < 600), None)
