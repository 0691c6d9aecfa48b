"""`cxr-triage export`: the reviewed cases as a manifest with de-identified images."""

from pathlib import Path
from typing import Annotated

import typer

from cxr_triage.cli._accounts import ACTOR
from cxr_triage.cli._progress import show_progress
from cxr_triage.errors import CxrTriageError

app = typer.Typer()

KEEP_LETTERING = "Blank no text in the pictures, and include those whose header declares some."
CAUTION = "Text in a picture can name the patient. Look through them before they leave the site."


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(help="A folder that does not exist yet.")],
    keep_lettering: Annotated[bool, typer.Option("--keep-lettering", help=KEEP_LETTERING)] = False,
) -> None:
    """Write the reviewed cases as a manifest with de-identified images."""
    from cxr_triage.cases.reviewed import open_store
    from cxr_triage.export.folder import LOST, MANIFEST, export_reviewed
    from cxr_triage.operations.backup_folder import naming_file_errors
    from cxr_triage.settings import load_settings

    with open_store(load_settings()) as store, naming_file_errors(), show_progress() as progress:
        summary = export_reviewed(*store, folder, ACTOR, progress, keep_lettering=keep_lettering)
    for cause, count in summary.left_out.most_common():
        typer.echo(f"Left out {count:,}: {cause}.")
    if not summary.labels:
        message = "No case with a settled verdict can be exported, so nothing was written."
        raise CxrTriageError("nothing_to_export", message)
    labels = ", ".join(f"{count:,} {label}" for label, count in sorted(summary.labels.items()))
    typer.echo(f"Exported {summary.labels.total():,} to {folder / MANIFEST}: {labels}.")
    searched = "was kept" if keep_lettering else f"was blanked in {summary.blanked:,}"
    typer.echo(f"Lettering {searched}. {CAUTION}")
    if summary.left_out[LOST]:
        message = "Some originals are lost. `cxr-triage restore --mend BACKUP` puts them back."
        raise CxrTriageError("original_damaged", message)
