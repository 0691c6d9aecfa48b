"""Read a manifest's radiographs in parallel, keeping only what a function makes of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.console import Console
from rich.progress import track

from cxr_triage.evaluation.manifest import ManifestError, Row
from cxr_triage.imaging import ImageError, Radiograph, read_file
from cxr_triage.parallel import map_in_order

T = TypeVar("T")


@dataclass(frozen=True)
class Mapped(Generic[T]):
    """`results[i]` belongs to `rows[i]`; both keep the manifest's order."""

    rows: list[Row]
    results: list[T]
    unreadable: list[tuple[Row, ImageError]]


def map_radiographs(
    rows: Sequence[Row], function: Callable[[Row, Radiograph], T], description: str
) -> Mapped[T]:
    """Apply `function`, from several threads, to each readable row. At least one must be."""

    def attempt(row: Row) -> T | ImageError:
        try:
            return function(row, read_file(row.path))
        except ImageError as error:
            # A new error, since the traceback would keep the file's bytes alive.
            return ImageError(error.code, error.message)

    console = Console(stderr=True)
    attempts = track(
        map_in_order(attempt, rows),
        description,
        len(rows),
        console=console,
        disable=not console.is_terminal,
    )
    mapped: Mapped[T] = Mapped([], [], [])
    for result, row in zip(attempts, rows, strict=True):
        if isinstance(result, ImageError):
            mapped.unreadable.append((row, result))
        else:
            mapped.rows.append(row)
            mapped.results.append(result)
    if mapped.unreadable and not mapped.rows:
        row, cause = mapped.unreadable[0]
        raise ManifestError(
            "no_readable_radiograph",
            f"None of the {len(rows)} files can be read. The first is {row.path}: {cause.message}",
        )
    return mapped
