"""`cxr-triage pretrain`: SimSiam on a site's unlabelled radiographs."""

from pathlib import Path
from typing import Annotated

import typer

from cxr_triage.cli import _fitting
from cxr_triage.errors import CxrTriageError
from cxr_triage.learning.recipe import SIMSIAM_STEPS, Recipe

app = typer.Typer()


@app.command()
def pretrain(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", exists=True, help="Radiographs, or folders of them."),
    ] = None,
    labels: Annotated[
        list[Path] | None,
        typer.Option(metavar="MANIFEST", help="To fit and measure a linear head. Repeatable."),
    ] = None,
    out: Annotated[
        Path, typer.Option(help="For the encoder, its report and its checkpoints.")
    ] = Path("pretrained"),
    backbone: Annotated[str, typer.Option(help="A timm model's name.")] = Recipe.backbone,
    steps: Annotated[int, typer.Option(min=1)] = SIMSIAM_STEPS,
    batch_size: Annotated[int, typer.Option(min=8)] = Recipe.batch_size,
    seed: _fitting.Seed = 0,
) -> None:
    """Train an encoder without labels, for `train --pretrained`. The same command again resumes."""
    if not paths and not labels:
        raise typer.BadParameter("Name some radiographs, a manifest with --labels, or both.")
    _fitting.require_train_extra()
    from cxr_triage.cli._results import find_files
    from cxr_triage.evaluation.manifest import Row
    from cxr_triage.evaluation.report.files import PAGE, prepare_folder
    from cxr_triage.learning.pretraining import run
    from cxr_triage.learning.pretraining.report import summarise, write_report

    labelled = _fitting.read_manifests(labels or ())
    unlabelled = [Row(file, label="") for path in paths or () for file in find_files(path)]
    if paths and not unlabelled:
        raise CxrTriageError("no_readable_radiograph", f"There is no file in {paths[0]}.")
    prepare_folder(out)
    result = run.pretrain(
        unlabelled, labelled, out, backbone=backbone, steps=steps, batch_size=batch_size, seed=seed
    )
    write_report(result, out)
    _fitting.report_left_out(result.unreadable)
    typer.echo("\n".join(summarise(result)))
    typer.echo(f"Report: {out / PAGE}\nTo fine-tune: cxr-triage train MANIFEST --pretrained {out}")
