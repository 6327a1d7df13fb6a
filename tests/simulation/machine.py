"""A loop on virtual time, and the real SQL store run inside it, so that a seed always repeats."""

import asyncio
import random
import selectors
import weakref
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace
from unittest import mock

from fanfold.engine.errors import StoreError
from fanfold.stores.sqlite.database import Database, connect
from fanfold.stores.sqlite.db import SqliteDb


class _Selector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and nothing will wake one"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_Selector())

    def time(self):
        return self._selector.now


_watched = []


@contextmanager
def virtual_runner(seed):
    random.seed(seed)  # the jitter of retries
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        clock = SimpleNamespace(monotonic=runner.get_loop().time)
        with mock.patch("fanfold.models.pacing.time", clock):
            yield runner
    # A store's finalizer holds its disk, so a witness that knows the store would keep both.
    while _watched:
        _watched.pop()._witness = None


@cache
def _blank():
    database = Database()
    return database.connect(create=True).serialize()


class Disk:
    """A store's backend. Operations take turns and take time, and a write can be made to fail.

    `images` holds the database as it stood just before each write, with what `witness` said then:
    all that a crash at that moment would leave behind.
    """

    def __init__(self, rng, image=None, *, witness=None, fails_at=None, lands=False):
        self._rng, self._witness = rng, witness
        _watched.extend([self] * (witness is not None))
        self.fails_at, self._lands = fails_at, lands
        self._database, self.db = Database(), connect(None)
        weakref.finalize(self, self.db.close).atexit = False
        self.db.deserialize(_blank() if image is None else image)
        self._free_at = 0.0
        self.writes = 0
        self.images = []

    def ask(self, mode, operation, key=""):
        loop = asyncio.get_running_loop()
        answer = loop.create_future()
        self._free_at = max(self._free_at, loop.time()) + self._rng.uniform(0.0005, 0.03)
        loop.call_at(self._free_at, self._perform, mode, operation, answer)
        return answer

    def write_in_background(self, operation, key=""):
        self.ask("write", operation)

    def close(self):
        return asyncio.sleep(0)

    def stop(self, wait=0):
        self.db.close()

    def _perform(self, mode, operation, answer):
        if mode == "read" and answer.cancelled():  # its process may be gone, with its database
            return
        fails = mode != "read" and self.writes == self.fails_at
        self.writes += mode != "read"
        if mode != "read" and self._witness is not None:
            self.images.append((self.db.serialize(), self._witness()))
        try:
            if not fails or self._lands:
                self.db.execute("BEGIN")
                result = SqliteDb(self.db, self._database, None).perform(operation)
                self.db.execute("COMMIT")
            if fails:
                raise StoreError("the disk failed")
        except Exception as error:
            self.db.rollback()
            if not answer.done():
                answer.set_exception(error)
        else:
            if not answer.done():
                answer.set_result(result)
