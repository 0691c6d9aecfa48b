"""Keeps a long-running process's memory flat while it handles image-sized buffers."""

import ctypes
import platform

# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def tune_allocator() -> None:
    """Share one heap among all threads, and reuse image buffers from it.

    By default glibc gives each thread a heap that stays near its peak, and returns large
    buffers to the kernel only to fault them in again for the next image.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 64 * 2**20)
