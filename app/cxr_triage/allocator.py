"""Keeps a long-running process's memory flat while it handles image-sized buffers."""

import ctypes
import gc
import mmap
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -3, -4, -8
_IS_GLIBC = platform.libc_ver()[0] == "glibc"
_STATM = Path("/proc/self/statm")


def tune_allocator() -> None:
    """Share one heap among all threads, and reuse image buffers from it. Call it before imports.

    By default glibc gives each thread a heap that stays near its peak, and returns large
    buffers to the kernel only to fault them in again for the next image.
    """
    # NumPy and OpenCV would each start a pool of spinning threads, for matrices too small to share.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if _IS_GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 64 * 2**20)


def keep_large_buffers() -> None:
    """For training: each step would otherwise fault a gigabyte of activations in afresh."""
    if _IS_GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)


@contextmanager
def loading() -> Iterator[None]:
    """Imports make many objects and little garbage: scanning them is a third of a short run."""
    gc.disable()
    try:
        yield
        gc.freeze()  # Nor are they scanned later, or at exit.
    finally:
        gc.enable()


def settle_heap() -> None:
    """Once a process has started: give back what loading left over, and stop scanning the rest.

    A full collection over the libraries' objects would stall every request in hand.
    """
    gc.collect()
    gc.freeze()
    trim_heap()


class HeapKeeper:
    """Trims the heap once it has grown by `slack` bytes since it was last trimmed.

    A fixed mark would trim before every image once the live memory had passed it.
    """

    def __init__(self, slack: int) -> None:
        self._slack, self._mark = slack, 0

    def tidy(self) -> None:
        if _measure_resident() > self._mark:
            trim_heap()
            self._mark = _measure_resident() + self._slack


def trim_heap() -> None:
    """Give back the gaps that buffers of many sizes leave."""
    if _IS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def _measure_resident() -> int:
    if not _IS_GLIBC:
        return 0
    with _STATM.open("rb", buffering=0) as file:
        return int(file.read(64).split()[1]) * mmap.PAGESIZE
