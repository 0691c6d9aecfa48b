"""`cxr-triage restore`: check a backup, or put it back."""

from pathlib import Path
from typing import Annotated

import typer

from cxr_triage.cli._progress import show_progress

app = typer.Typer()


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="What `cxr-triage backup` wrote.")],
    check: Annotated[bool, typer.Option("--check", help="Only verify the backup.")] = False,
    mend: Annotated[
        bool, typer.Option("--mend", help="Only put back lost originals and bundles.")
    ] = False,
) -> None:
    """Verify a backup, and restore it into a new data folder or an empty database."""
    from cxr_triage.operations.restore import check_backup, mend_store, restore_backup
    from cxr_triage.settings import load_settings

    if check and mend:
        raise typer.BadParameter("Give --check or --mend, not both.")
    with show_progress() as progress:
        if mend:
            outcome = f"Files put back: {mend_store(folder, load_settings(), progress)}."
        else:
            if check:
                manifest = check_backup(folder, progress)
            else:
                manifest = restore_backup(folder, load_settings(), progress)
            outcome = (
                f"{'Verified' if check else 'Restored'} {manifest.cases} cases and "
                f"{manifest.files} files, as of {manifest.created_at:%Y-%m-%d %H:%M:%S} UTC."
            )
            if manifest.lost:
                outcome += f" {len(manifest.lost)} files were lost before it was made."
    typer.echo(outcome)
