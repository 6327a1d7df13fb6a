"""Bytes kept in a temporary file, so that a thousand scans need not fit in memory.

The file has no name: it goes with the last of its entries, or with the process, even a killed one.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import partial

# Entries share files, since a process may have only so many open.
_SEGMENT_BYTES = 256 * 1024 * 1024


class _Segment:
    def __init__(self) -> None:
        self.size = 0
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, data: bytes) -> int:
        """Append bytes, and return their offset."""
        with self._lock:
            start = self._file.seek(self.size)
            self._file.write(data)
            self._file.flush()
            self.size += len(data)
        return start

    def read(self, start: int, size: int) -> bytes:
        if hasattr(os, "pread"):  # a forked process shares the file's position
            return os.pread(self._file.fileno(), size, start)
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


_open: weakref.WeakValueDictionary[int, _Segment] = weakref.WeakValueDictionary()
"""The segment that takes new entries, by process."""


def spooled(data: bytes) -> Callable[[], bytes]:
    """Spool `data`, and return a function that reads it back.

    Where no temporary file can be written, it stays in memory.
    """
    pid = os.getpid()
    try:
        segment = _open.get(pid)
        if segment is None or segment.size >= _SEGMENT_BYTES:
            segment = _open[pid] = _Segment()
        return partial(segment.read, segment.append(data), len(data))
    except OSError:
        _open.pop(pid, None)
        return lambda: data
