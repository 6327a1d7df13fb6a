"""A step with an HTTP library of its own acts once, whatever becomes of the answer."""

import asyncio
import concurrent.futures
import json
import socket
import subprocess
import threading
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import asyncpg
import httpx
import pytest
import requests
from pydantic import TypeAdapter

from fanfold import PipelineFailure, resume, run, step


def with_httpx(url):
    return httpx.post(url, trust_env=False, follow_redirects=True).raise_for_status().json()


def with_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        response = session.post(url)
    response.raise_for_status()
    return response.json()


def with_urllib(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, b"") as response:
        return json.loads(response.read())


def with_aiohttp(url):
    async def post():
        async with aiohttp.request("POST", url, raise_for_status=True) as response:
            return await response.json()

    return asyncio.run(post())


def with_pydantic(url):
    response = httpx.post(url, trust_env=False).raise_for_status()
    return TypeAdapter(dict).validate_json(response.content)


def with_an_sdk(url):
    try:
        return with_httpx(url)
    except Exception as error:
        raise RuntimeError("the API failed") from error


with_each_client = pytest.mark.parametrize(
    "post", [with_httpx, with_requests, with_urllib, with_aiohttp, with_pydantic, with_an_sdk]
)
ANSWERS = {
    "dropped": b"",
    "cut": b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{",
    "garbled": b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 1\r\n\r\n{",
    "moved": b"HTTP/1.1 303 See Other\r\nLocation: /gone\r\nContent-Length: 0\r\n\r\n",
    "504": b"HTTP/1.1 504 Gateway Timeout\r\nContent-Length: 0\r\n\r\n",
    "402": b"HTTP/1.1 402 Payment Required\r\nContent-Length: 0\r\n\r\n",
    "503": b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n",
}


@pytest.fixture(scope="module")
def target():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.wfile.write(
                ANSWERS[self.path[1:]].replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
            )

        def do_GET(self):
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def calls_in_a_run_and_a_resume(post, url):
    calls = []

    @step(side_effects=True)
    def charge(amount: int) -> dict:
        calls.append(amount)
        return post(url)

    with pytest.raises(PipelineFailure):
        run(charge, run_id="r", amount=40)
    with suppress(PipelineFailure):
        resume(charge, "r")
    return len(calls)


@with_each_client
@pytest.mark.parametrize("answer", ["dropped", "cut", "garbled", "moved", "504"])
def test_a_call_whose_answer_is_lost_or_broken_is_not_made_again(target, post, answer):
    assert calls_in_a_run_and_a_resume(post, f"{target}/{answer}") == 1


@with_each_client
@pytest.mark.parametrize("answer", ["402", "503"])
def test_a_call_that_was_refused_is_made_again(target, post, answer):
    assert calls_in_a_run_and_a_resume(post, f"{target}/{answer}") == 2


@with_each_client
def test_a_call_that_found_nobody_listening_is_made_again(post):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert calls_in_a_run_and_a_resume(post, f"http://127.0.0.1:{deaf.getsockname()[1]}") == 2


def of_driver(module, name, *args):
    return type(name, (Exception,), {"__module__": module})(*args)


@pytest.mark.parametrize(
    ("error", "calls"),
    [
        (asyncpg.ConnectionDoesNotExistError("connection was closed in the middle"), 1),
        (asyncpg.AdminShutdownError("terminating connection"), 1),
        (of_driver("psycopg", "OperationalError", "server closed the connection unexpectedly"), 1),
        (of_driver("pymysql.err", "OperationalError", 2013, "Lost connection to MySQL server"), 1),
        (of_driver("redis.exceptions", "ConnectionError", "Connection closed by server."), 1),
        (of_driver("pymongo.errors", "NetworkTimeout", "db:27017"), 1),
        (asyncpg.UniqueViolationError("duplicate key: connection closed"), 2),
        (asyncpg.QueryCanceledError("canceling statement due to statement timeout"), 2),
        (of_driver("pymysql.err", "OperationalError", 1205, "Lock wait timeout exceeded"), 2),
        (of_driver("pymongo.errors", "ServerSelectionTimeoutError", "connection closed"), 2),
        (RuntimeError("this connection has been closed by its owner"), 2),
    ],
)
def test_a_database_that_hangs_up_leaves_a_doubt_and_one_that_refuses_does_not(error, calls):
    def write(_):
        raise error

    assert calls_in_a_run_and_a_resume(write, "") == calls


@pytest.mark.parametrize(
    ("error", "calls"),
    [
        (asyncio.CancelledError(), 1),
        (concurrent.futures.CancelledError(), 1),
        (concurrent.futures.BrokenExecutor(), 1),
        (SystemExit(1), 1),
        (MemoryError(), 1),
        (ConnectionError("lost"), 1),
        (subprocess.CalledProcessError(-9, "pay"), 1),
        (subprocess.CalledProcessError(137, "pay"), 1),
        (subprocess.CalledProcessError(124, "pay"), 1),
        (subprocess.CalledProcessError(1, "pay"), 2),
    ],
)
def test_work_that_is_cut_short_leaves_a_doubt(error, calls):
    def write(_):
        raise error

    assert calls_in_a_run_and_a_resume(write, "") == calls
