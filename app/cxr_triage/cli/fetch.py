"""`cxr-triage fetch`: take in a study from a DICOMweb archive."""

import os
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from cxr_triage import NOTICE
from cxr_triage.errors import CxrTriageError

if TYPE_CHECKING:
    from cxr_triage.pacs.inbound.schemas import FetchResult

app = typer.Typer()

_ADVICE = {
    "study_instance_uid": "--study takes a UID: digits and dots.",
    "accession_number": "--accession takes one exact value, without *, ? or \\.",
    "patient_id": "--patient takes one exact value, without *, ? or \\.",
}


@app.command()
def fetch(
    accession: Annotated[str | None, typer.Option(help="The accession number.")] = None,
    study: Annotated[str | None, typer.Option(help="The Study Instance UID.")] = None,
    patient: Annotated[
        str | None, typer.Option(help="The study must have this patient id.")
    ] = None,
    archive: Annotated[str | None, typer.Option(help="Its name, if there are several.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One line for each instance.")] = False,
) -> None:
    """Fetch a study from an archive and judge it. Exits 1 if an instance could not be read."""
    from pydantic import ValidationError

    from cxr_triage.logs import configure_logs
    from cxr_triage.pacs.inbound import fetch as fetching
    from cxr_triage.pacs.inbound.schemas import FetchRequest
    from cxr_triage.pacs.peers import load_peers
    from cxr_triage.service import open_record
    from cxr_triage.settings import load_settings

    try:
        request = FetchRequest(
            archive=archive,
            study_instance_uid=study,
            accession_number=accession,
            patient_id=patient,
        )
    except ValidationError as error:
        field = "".join(map(str, error.errors()[0]["loc"]))
        message = _ADVICE.get(field, "Give --accession or --study.")
        raise CxrTriageError("invalid_request", message) from None
    settings = load_settings()
    peers = load_peers(settings)
    fetching.choose_archive(peers, archive)  # Before a mistake can make a data folder.
    os.umask(0o077)
    configure_logs("error")
    with closing(open_record(settings)) as record:
        # The default folder is relative, so say which database this is.
        typer.echo(f"Database: {record.database.url.set(query={})}", err=True)
        result = fetching.fetch(record.intake, peers, request, actor="cli")
    if as_json:
        for item in result.items:
            typer.echo(item.model_dump_json())
    else:
        _print_table(result)
    if any(item.outcome == "failed" for item in result.items):
        raise typer.Exit(1)


def _print_table(result: FetchResult) -> None:
    from collections import Counter

    from rich.console import Console
    from rich.table import Column, Table

    table = Table("outcome", Column("case", no_wrap=True), "priority", "result", box=None)
    others: Counter[tuple[str, str]] = Counter()
    for item in result.items:
        if case := item.case:
            said = case.label or f"refer: {' '.join(reason.message for reason in case.reasons)}"
            table.add_row(item.outcome, case.id, case.priority, said)
        elif item.cause:
            others[item.outcome, item.cause.message] += 1
    for (outcome, message), count in others.items():
        table.add_row(f"{count} {outcome}", "", "", message)
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(table)
    console.print(NOTICE, style="dim")
