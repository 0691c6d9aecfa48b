"""`cxr-triage adapt`: tune a bundle to a new site's radiographs."""

from pathlib import Path
from typing import Annotated

import typer

from cxr_triage.cli import _fitting
from cxr_triage.cli._results import find_files

app = typer.Typer()


@app.command()
def adapt(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH",
            exists=True,
            help="Manifests; with --unlabelled, radiographs or folders of them.",
        ),
    ],
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="Self-train, without any label.")
    ] = False,
    out: _fitting.Out = Path("adapted-bundle"),
    bundle: Annotated[
        Path | None, typer.Option(help="The bundle to start from; by default the shipped one.")
    ] = None,
    uncertainty: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write each chest's uncertainty as CSV."),
    ] = None,
    seed: _fitting.Seed = 0,
) -> None:
    """Tune the network to a new site, from about a hundred labels or from none."""
    _fitting.require_train_extra()
    from cxr_triage.evaluation.manifest import Row, merge_rows
    from cxr_triage.evaluation.report.files import prepare_folder, write_files
    from cxr_triage.learning.tuning.adapt import UNCERTAINTY_HEADER, adapt_bundle
    from cxr_triage.learning.tuning.safety import UNLABELLED
    from cxr_triage.triage import load_bundle
    from cxr_triage.triage.bundle import require_new_folder
    from cxr_triage.web.spreadsheet import write_csv

    require_new_folder(out)
    if uncertainty:
        prepare_folder(uncertainty.parent)
    if unlabelled:
        rows = merge_rows(Row(file, UNLABELLED) for path in paths for file in find_files(path))
    else:
        rows = _fitting.read_manifests(paths)
    tuned, chests = adapt_bundle(rows, load_bundle(bundle), out, seed)
    _fitting.report_tuning(tuned)
    typer.echo(f"Wrote bundle {tuned.bundle.id} to {out}")
    if uncertainty:
        text = "".join(write_csv(UNCERTAINTY_HEADER, chests))
        write_files({uncertainty.name: text}, uncertainty.parent)
