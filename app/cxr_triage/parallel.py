"""Work through many files on a few threads, in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

CORES = os.process_cpu_count() or 1
# Each thread may hold a decoded detector image, so their number bounds the memory.
_THREADS = min(8, CORES)


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Takes only a few items ahead of its reader."""
    with ThreadPoolExecutor(_THREADS) as pool:
        yield from pool.map(function, items, buffersize=4 * _THREADS)
