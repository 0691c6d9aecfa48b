"""What the commands that make a bundle share."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cxr_triage.errors import CxrTriageError

if TYPE_CHECKING:
    from cxr_triage.evaluation.manifest import Row
    from cxr_triage.imaging import ImageError
    from cxr_triage.learning.tuning.report import Tuned
    from cxr_triage.triage import Bundle

Manifests = Annotated[
    list[Path],
    typer.Argument(metavar="MANIFEST", help="CSV, spreadsheet, or a folder of class folders."),
]
Out = Annotated[Path, typer.Option(help="The new bundle's folder.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Seeds every random choice.")]
ReferralRate = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Refer this share of chests, in place of the default bounds."),
]
ErrorBound = Annotated[
    float | None,
    typer.Option(
        min=0.001,
        max=0.5,
        help="Bound the share of wrong predictions with 95% confidence, in place of the defaults.",
    ),
]
Withhold = Annotated[
    Literal["pneumonia", "covid19"] | None,
    typer.Option(help="Always refer a chest that leans to this disease."),
]


def require_train_extra() -> None:
    if not all(find_spec(package) for package in ("torch", "timm", "onnxscript")):
        raise CxrTriageError(
            "train_extra_missing", "Training needs the train extra: pip install '.[train]'."
        )


def read_manifests(paths: Sequence[Path]) -> list[Row]:
    from cxr_triage.evaluation.manifest import merge_rows, read_manifest

    return merge_rows(row for path in paths for row in read_manifest(path))


def report_bundle(bundle: Bundle, unreadable: Sequence[tuple[Row, ImageError]]) -> None:
    report_left_out(unreadable)
    typer.echo(f"Wrote bundle {bundle.id} to {bundle.folder}")
    _report_thresholds(bundle)
    typer.echo(bundle.calibration.thresholds.guarantee)


def report_tuning(tuned: Tuned) -> None:
    report_left_out(tuned.left_out.unreadable, tuned.left_out.turned_away)
    typer.echo("\n".join(tuned.lines))
    _report_thresholds(tuned.bundle)


def report_left_out(unreadable: Sequence[tuple[Row, ImageError]], turned_away: int = 0) -> None:
    for row, error in unreadable:
        typer.echo(f"Left out {row.path}: {error.message}", err=True)
    if turned_away:
        typer.echo(f"Left out {turned_away} pictures that a gate turned away.", err=True)


def _report_thresholds(bundle: Bundle) -> None:
    thresholds = bundle.calibration.thresholds
    needed = ", ".join(f"{label} {value:.4f}" for label, value in thresholds.confidence.items())
    typer.echo(f"Confidence needed: {needed}. Margin needed: {thresholds.margin:.3f}.")
