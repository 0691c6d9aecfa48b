"""Read a manifest's radiographs in parallel, keeping only what a function makes of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from rich.console import Console
from rich.progress import track

from cxr_triage.evaluation.manifest import ManifestError, Row, assign_splits, merge_rows
from cxr_triage.imaging import Header, ImageError, Radiograph
from cxr_triage.parallel import map_in_order

_REPORTED_ONLY = ("test", "external")


@dataclass(frozen=True)
class Mapped[T]:
    """`results[i]` belongs to `rows[i]`; both keep the manifest's order."""

    rows: list[Row]
    results: list[T]
    unreadable: list[tuple[Row, ImageError]]


def map_radiographs[T](
    rows: Sequence[Row], function: Callable[[Row, Radiograph], T], description: str
) -> Mapped[T]:
    """Apply `function`, from several threads, to each readable row. At least one must be."""

    def attempt(row: Row) -> tuple[Row, T] | ImageError:
        try:
            radiograph = row.read()
            row = _complete(row, radiograph.header)
            return row, function(row, radiograph)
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
            mapped.rows.append(result[0])
            mapped.results.append(result[1])
    if mapped.unreadable and not mapped.rows:
        row, cause = mapped.unreadable[0]
        raise ManifestError(
            "no_readable_radiograph",
            f"None of the {len(rows)} files can be read. The first is {row.path}: {cause.message}",
        )
    return mapped


def map_for_fitting[T](
    rows: Sequence[Row],
    function: Callable[[Row, Radiograph], T],
    shares: Mapping[str, float],
    seed: int,
) -> Mapped[T]:
    """As `map_radiographs`, without `test` and `external`, and with a split for every row.

    Splits are drawn after reading, since a DICOM header may name the patient.
    """
    reported = [row for row in rows if row.split in _REPORTED_ONLY]
    others = [row for row in rows if row.split not in _REPORTED_ONLY]
    read = map_radiographs(others, function, "Reading radiographs")
    merge_rows([*read.rows, *reported])
    placed = assign_splits([*read.rows, *reported], shares, seed)
    kept = [i for i in range(len(read.rows)) if placed[i].split not in _REPORTED_ONLY]
    return Mapped([placed[i] for i in kept], [read.results[i] for i in kept], read.unreadable)


def _complete(row: Row, header: Header) -> Row:
    """The DICOM header speaks where the manifest does not."""
    return replace(
        row,
        patient=row.patient or header.patient_id,
        view=row.view or header.view_position,
        sex=row.sex or header.sex,
        age=header.age_years if row.age is None else row.age,
    )
