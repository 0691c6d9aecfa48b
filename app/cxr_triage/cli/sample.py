"""`cxr-triage sample`: a real chest radiograph to try things on."""

import shutil
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from cxr_triage.errors import CxrTriageError

app = typer.Typer()

SOURCE = "data_store/data/RG1_UNCR.dcm"


@app.command()
def sample(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put it.")] = Path(
        "samples"
    ),
) -> None:
    """Copy a real chest radiograph from the pydicom-data package, and print its path."""
    try:
        source = Path(str(metadata.distribution("pydicom-data").locate_file(SOURCE)))
    except metadata.PackageNotFoundError:
        message = "The sample comes from the pydicom-data package. Run: pip install pydicom-data"
        raise CxrTriageError("sample_not_installed", message) from None
    target = folder / "chest.dcm"
    try:
        if not target.exists():
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        elif target.read_bytes() != source.read_bytes():
            raise CxrTriageError(
                "file_exists", "That folder holds another chest.dcm. Name another."
            )
    except OSError as error:
        message = f"The sample could not be copied: {error.strerror}."
        raise CxrTriageError("sample_not_copied", message) from None
    typer.echo(target)
