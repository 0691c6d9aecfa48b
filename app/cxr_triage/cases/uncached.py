"""Reading and writing large files past the page cache, where the file system allows it.

An original is seldom read again soon. Finding cache pages for it costs more than judging it.
"""

import errno
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

# Direct transfers must start and end on a block, in the file and in memory.
BLOCK_BYTES = 4096
# Larger ones are no faster, and leave gaps in the heap between the images.
BUFFER_BYTES = 256 * BLOCK_BYTES


class UncachedWriter:
    """Fills a new, empty file. The caller opens and closes it."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._buffer, self._filled = _allocate(BUFFER_BYTES), 0
        _bypass_cache(descriptor, True)

    def write(self, data: bytes | memoryview) -> None:
        rest = np.frombuffer(data, np.uint8)
        while rest.size:
            room = self._buffer[self._filled :][: rest.size]
            room[:], rest = rest[: room.size], rest[room.size :]
            self._filled += room.size
            if self._filled == self._buffer.size:
                self._write_out(self._buffer.data)
                self._filled = 0

    def flush(self) -> None:
        """Call this last. The caller syncs the file."""
        blocks = self._filled - self._filled % BLOCK_BYTES
        self._write_out(self._buffer.data[:blocks])
        _bypass_cache(self._descriptor, False)
        self._write_out(self._buffer.data[blocks : self._filled])

    def _write_out(self, data: memoryview) -> None:
        while data:
            data = data[_transfer(self._descriptor, os.write, data) :]


def read_uncached(path: Path, start: int, length: int) -> bytes:
    """Fewer bytes than `length` only if the file ends first."""
    skip = start % BLOCK_BYTES
    buffer = _allocate(min(BUFFER_BYTES, -(-(skip + length) // BLOCK_BYTES) * BLOCK_BYTES)).data
    content = io.BytesIO(bytes(length))
    with path.open("rb", buffering=0) as file:
        _bypass_cache(file.fileno(), True)
        file.seek(start - skip)
        while (wanted := length - content.tell()) and (
            count := _transfer(file.fileno(), lambda fd, room: os.readv(fd, [room]), buffer)
        ):
            content.write(buffer[skip:count][:wanted])
            skip = max(0, skip - count)
    content.truncate()
    return content.getvalue()


def _allocate(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + BLOCK_BYTES, np.uint8)
    return memory[-memory.ctypes.data % BLOCK_BYTES :][:size]


def _transfer(descriptor: int, move: Callable[[int, memoryview], int], data: memoryview) -> int:
    try:
        return move(descriptor, data)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
    # The file system has larger blocks, or an earlier transfer stopped inside one.
    _bypass_cache(descriptor, False)
    return move(descriptor, data)


def _bypass_cache(descriptor: int, bypass: bool) -> None:
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # Some file systems have no direct transfers.
            fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_DIRECT if bypass else 0)
