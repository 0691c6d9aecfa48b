"""What `train` and `calibrate` share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from cxr_triage.evaluation.manifest import Row
    from cxr_triage.imaging import ImageError
    from cxr_triage.triage import Bundle

Manifests = Annotated[
    list[Path],
    typer.Argument(metavar="MANIFEST...", help="CSV, spreadsheet, or a folder of class folders."),
]
Out = Annotated[Path, typer.Option(help="The new bundle's folder.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="Seeds every random choice.")]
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


def read_manifests(paths: Sequence[Path]) -> "list[Row]":
    from cxr_triage.evaluation.manifest import merge_rows, read_manifest

    return merge_rows(row for path in paths for row in read_manifest(path))


def report_bundle(bundle: "Bundle", unreadable: "Sequence[tuple[Row, ImageError]]") -> None:
    for row, error in unreadable:
        typer.echo(f"Left out {row.path}: {error.message}", err=True)
    thresholds = bundle.calibration.thresholds
    needed = ", ".join(f"{label} {value:.4f}" for label, value in thresholds.confidence.items())
    typer.echo(f"Wrote bundle {bundle.id} to {bundle.folder}")
    typer.echo(f"Confidence needed: {needed}. Margin needed: {thresholds.margin:.3f}.")
    typer.echo(thresholds.guarantee)
