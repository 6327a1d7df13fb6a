"""Which of the processes that have claimed runs are still alive."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fanfold.stores.sqlite.connections import LOCK_WAIT

if TYPE_CHECKING:
    from filelock import BaseFileLock


class Owners:
    """Tracks only this process as an owner: enough for a database that no other can reach."""

    def __init__(self) -> None:
        self.me: str | None = None

    def join(self) -> str:
        """Return the name under which this process owns runs, until it leaves or dies."""
        if self.me is None:
            name = f"{os.getpid()}-{os.urandom(6).hex()}"
            self._announce(name)
            self.me = name
        return self.me

    def alive(self, owner: str) -> bool:
        return owner == self.me

    def leave(self) -> None:
        self.me = None

    def _announce(self, name: str) -> None:
        """Do nothing, as no other process is there to notify."""


class LockFileOwners(Owners):
    """Each owner locks a file of its own, which the operating system unlocks when it dies."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._held: BaseFileLock | None = None

    def alive(self, owner: str) -> bool:
        if owner == self.me:
            return True
        path = self.folder / f"{owner}.lock"
        if path.parent != self.folder or not path.exists():
            return False
        with self._guard():
            return _held_or_removed(path)

    def leave(self) -> None:
        super().leave()
        if self._held is not None:
            held, self._held = self._held, None
            held.release()
            with suppress(OSError):  # the next process to join removes it
                Path(held.lock_file).unlink()

    def lock(self, name: str, *, wait: float) -> "BaseFileLock":
        """Hold a lock that the store's processes share. A negative `wait` has no end."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        return _lock(self.folder / name, wait)

    def _announce(self, name: str) -> None:
        with self._guard():
            for path in self.folder.glob("*.lock"):
                _held_or_removed(path)
            held = _lock(self.folder / f"{name}.lock", 0)
            held.acquire()
            self._held = held

    def _guard(self) -> "BaseFileLock":
        """Serialise tests of a lock.

        Testing a lock takes it for a moment, in which a second test would see an owner.
        """
        return self.lock("guard", wait=LOCK_WAIT)


def _held_or_removed(path: Path) -> bool:
    """Whether somebody holds the lock. A file that nobody holds is removed."""
    try:
        with _lock(path, 0):
            pass
    except TimeoutError:
        return True
    path.unlink(missing_ok=True)
    return False


def _lock(path: Path, wait: float) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(path, timeout=wait, mode=0o600, thread_local=False)
