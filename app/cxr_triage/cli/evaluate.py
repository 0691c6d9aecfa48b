"""`cxr-triage evaluate`"""

import time
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def evaluate(
    manifests: Annotated[
        list[Path],
        typer.Argument(
            metavar="MANIFEST", help="A CSV, a spreadsheet, or a folder of class folders."
        ),
    ],
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The model; by default the shipped one.")
    ] = None,
    split: Annotated[
        list[str] | None,
        typer.Option(help="The splits to report, as in val,external. By default test,external."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write; by default a new evaluation-DATE-TIME."),
    ] = None,
) -> None:
    """Measure a model on labelled radiographs, and write an HTML report and JSON."""
    from cxr_triage.evaluation.selection import select_rows

    # First, so that a fault in a manifest is named before the slow imports.
    selection = select_rows(manifests, split or ())

    from rich.console import Console

    from cxr_triage.evaluation.evaluate import evaluate
    from cxr_triage.evaluation.report.files import FIGURES, PAGE, prepare_folder, write_report
    from cxr_triage.evaluation.report.terminal import print_summary
    from cxr_triage.triage import Triage, load_bundle

    triage = Triage(load_bundle(bundle))
    folder = out or Path(time.strftime("evaluation-%Y%m%d-%H%M%S"))
    prepare_folder(folder)
    evaluation = evaluate(triage, selection)
    write_report(evaluation, triage, folder)
    print_summary(evaluation, Console())
    typer.echo(f"\nReport:  {folder / PAGE}\nFigures: {folder / FIGURES}")
