"""Read a manifest's radiographs in parallel, keeping only what a function makes of each."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.console import Console
from rich.progress import track

from cxr_triage.evaluation.manifest import ManifestError, Row
from cxr_triage.imaging import MAX_FILE_BYTES, ImageError, Radiograph, read_radiograph

T = TypeVar("T")
# Each thread may hold a decoded detector image, so their number bounds the memory.
_THREADS = min(8, os.cpu_count() or 1)


@dataclass(frozen=True)
class Mapped(Generic[T]):
    """`results[i]` belongs to `rows[i]`; both keep the manifest's order."""

    rows: list[Row]
    results: list[T]
    unreadable: list[tuple[Row, ImageError]]


def read_row(row: Row) -> Radiograph:
    try:
        with row.path.open("rb") as file:
            # One byte past the limit is enough for the reader to refuse the file.
            return read_radiograph(file.read(min(row.path.stat().st_size, MAX_FILE_BYTES + 1)))
    except OSError as error:
        raise ImageError("unreadable_file", f"The file cannot be read: {error.strerror}.") from None


def map_radiographs(
    rows: Sequence[Row], function: Callable[[Row, Radiograph], T], description: str
) -> Mapped[T]:
    """Apply `function`, from several threads, to each readable row. At least one must be."""

    def start(pool: ThreadPoolExecutor) -> Iterator[Future[T]]:
        ahead: deque[Future[T]] = deque()
        for row in rows:
            ahead.append(pool.submit(lambda row: function(row, read_row(row)), row))
            if len(ahead) > 4 * _THREADS:
                yield ahead.popleft()
        yield from ahead

    mapped: Mapped[T] = Mapped([], [], [])
    console = Console(stderr=True)
    with ThreadPoolExecutor(_THREADS) as pool:
        futures = track(
            start(pool), description, len(rows), console=console, disable=not console.is_terminal
        )
        for future, row in zip(futures, rows, strict=True):
            try:
                mapped.results.append(future.result())
                mapped.rows.append(row)
            except ImageError as error:
                # A new error, since the traceback would keep the file's bytes alive.
                mapped.unreadable.append((row, ImageError(error.code, error.message)))
    if mapped.unreadable and not mapped.rows:
        row, cause = mapped.unreadable[0]
        raise ManifestError(
            "no_readable_radiograph",
            f"None of the {len(rows)} files can be read. The first is {row.path}: {cause.message}",
        )
    return mapped
