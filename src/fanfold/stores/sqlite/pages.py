"""Zeroing the unused middle of b-tree pages, in the file itself.

With `secure_delete`, SQLite zeroes a deleted row and a freed page. But when it moves rows between
pages it leaves copies in the gap between a page's cell pointers and its cells, and no statement
clears those short of a VACUUM, which stops every writer and needs twice the store in free space.
The layout is that of https://sqlite.org/fileformat2.html; SQLite never reads a gap.
"""

import os
import struct
import sys
import threading
from collections.abc import Iterable
from io import FileIO
from pathlib import Path

_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
"""By a b-tree page's first byte."""

_B_TREE_ENTRIES = (1, 5)
_LOCK_BYTE = 2**30
_LOG_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24

# Closing any handle on a file drops all of a process's POSIX locks on it, SQLite's too. So a
# handle stays open until its file has been deleted.
_handles: dict[tuple[int, int], int] = {}
_opening = threading.Lock()


def clear_gaps(path: Path, numbers: Iterable[int] | None = None) -> None:
    """Clear these pages, or all. The caller sees to it that nothing writes to the file."""
    with _opened(path) as file:
        pages = _Pages(file)
        for number in range(1, pages.count + 1) if numbers is None else sorted(numbers):
            pages.clear(number)
        os.fsync(file.fileno())


def logged_pages(path: Path, page_size: int) -> set[int]:
    """Return the number of every page that has a frame in the database's log."""
    numbers = set()
    with FileIO(f"{path}-wal") as log:
        end = log.seek(0, os.SEEK_END)
        for frame in range(_LOG_HEADER_BYTES, end, _FRAME_HEADER_BYTES + page_size):
            log.seek(frame)
            numbers.add(int.from_bytes(log.read(4)))
    return numbers


class _Pages:
    def __init__(self, file: FileIO) -> None:
        self._file = file
        header = self._read(0, 100)
        size = int.from_bytes(header[16:18])
        self._size = 65536 if size == 1 else size
        self._per_map = (self._size - header[20]) // 5 + 1 if any(header[52:56]) else None
        self._map = (0, b"")
        self.count = int.from_bytes(header[28:32])

    def clear(self, number: int) -> None:
        # The first page holds only the schema.
        if not 1 < number <= self.count or not self._may_be_b_tree(number):
            return
        at = (number - 1) * self._size
        page = self._read(at, self._size)
        if len(page) < self._size or page[0] not in _HEADER_BYTES:
            return
        # Overflow and freelist pages begin with the number of the next.
        if self._per_map is None and int.from_bytes(page[:4]) <= self.count:
            return
        freeblock, cells, content = struct.unpack_from(">HHH", page, 1)
        pointers, end = _HEADER_BYTES[page[0]], content or 65536
        start = pointers + 2 * cells
        if not start < end <= self._size or page[start:end] == bytes(end - start):
            return
        # A header that is damaged could put rows in the gap, which a repair would want.
        used = (freeblock or end, *struct.unpack_from(f">{cells}H", page, pointers))
        if min(used) >= end:
            self._file.seek(at + start)
            self._file.write(bytes(end - start))

    def _may_be_b_tree(self, number: int) -> bool:
        """Whether a page may belong to a b-tree.

        A file that can shrink has pointer maps, which give the kind of each page after them.
        """
        if self._per_map is None:
            return True
        map_page = number - (number - 2) % self._per_map
        if map_page == _LOCK_BYTE // self._size + 1:
            map_page += 1
        if number <= map_page:
            return False
        if self._map[0] != map_page:
            self._map = map_page, self._read((map_page - 1) * self._size, self._size)
        return self._map[1][5 * (number - map_page - 1)] in _B_TREE_ENTRIES

    def _read(self, at: int, length: int) -> bytes:
        self._file.seek(at)
        return self._file.read(length)


def _opened(path: Path) -> FileIO:
    if sys.platform == "win32":  # where a lock belongs to its handle
        return FileIO(path, "r+")
    with _opening:
        for key, handle in list(_handles.items()):
            if not os.fstat(handle).st_nlink:
                os.close(_handles.pop(key))
        status = path.stat()
        if (key := (status.st_dev, status.st_ino)) not in _handles:
            _handles[key] = os.open(path, os.O_RDWR)
        return FileIO(_handles[key], "r+", closefd=False)
