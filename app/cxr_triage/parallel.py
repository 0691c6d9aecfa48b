"""Work through many files on a few threads, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# Each thread may hold a decoded detector image, so their number bounds the memory.
_THREADS = min(8, CORES)


def map_in_order[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Unlike `Executor.map`, this takes only a few items ahead of its reader."""
    ahead: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > 4 * _THREADS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
