"""`cxr-triage backup`: copy the whole record while the service runs."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from cxr_triage.cli._progress import show_progress
from cxr_triage.errors import CxrTriageError

app = typer.Typer()


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A folder that does not exist yet.")],
    link_to: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="An earlier backup to share files with."),
    ] = None,
) -> None:
    """Copy the database and the originals, as they stood at one instant, and verify the copy."""
    from cxr_triage.cases.images import ImageStore
    from cxr_triage.database import open_existing_database
    from cxr_triage.operations.backup import create_backup
    from cxr_triage.settings import load_settings

    settings = load_settings()
    with closing(open_existing_database(settings)) as database, show_progress() as progress:
        manifest = create_backup(database, ImageStore(settings), folder, link_to, progress)
    typer.echo(f"Backed up {manifest.cases} cases and {manifest.files} files to {folder}.")
    if manifest.lost:
        raise CxrTriageError(
            "original_damaged",
            f"The image store has lost {len(manifest.lost)} files, which backup.json lists. All "
            "else is backed up. `cxr-triage restore --mend EARLIER_BACKUP` puts them back.",
        )
