"""`cxr-triage erase`: remove one patient from the record."""

from contextlib import closing
from datetime import datetime
from typing import Annotated
from uuid import UUID

import typer

from cxr_triage.errors import CxrTriageError

app = typer.Typer()


@app.command()
def erase(
    issuer: Annotated[str | None, typer.Option(help="The id's Issuer of Patient ID.")] = None,
    ask_birth_date: Annotated[
        bool, typer.Option("--ask-birth-date", help="For two patients who share an id.")
    ] = False,
    case: Annotated[
        list[UUID] | None, typer.Option(help="A case to erase instead of a patient; repeatable.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before erasing.")] = False,
) -> None:
    """Erase a patient's cases for good. It asks for the patient id, to keep it out of histories."""
    from pydantic import ValidationError
    from rich.console import Console
    from rich.table import Table

    from cxr_triage.cases.images import ImageStore
    from cxr_triage.database import open_existing_database
    from cxr_triage.operations.erasure import (
        Subject,
        count_running_batches,
        erase_subject,
        find_cases,
    )
    from cxr_triage.settings import load_settings

    settings = load_settings()
    with closing(open_existing_database(settings)) as database:
        database.migrate()
        typer.echo(f"Database: {database.name}", err=True)
        try:
            subject = Subject(
                patient_id=None if case else typer.prompt("Patient ID", err=True),
                issuer_of_patient_id=issuer,
                birth_date=_ask_birth_date().date() if ask_birth_date else None,
                case_ids=case or [],
            )
        except ValidationError as error:
            raise CxrTriageError("invalid_request", f"{error.errors()[0]['msg']}.") from None
        with database.writing() as session:
            cases, others = find_cases(session, subject, actor="cli")
            running = count_running_batches(session)
        if cases and not yes:
            table = Table("case", "name", "born", "issuer", "received", box=None)
            table.columns[0].no_wrap = True
            for one in cases:
                facts = (one.patient_name, one.birth_date, one.issuer_of_patient_id)
                shown = ("".join(filter(str.isprintable, str(fact or ""))) for fact in facts)
                table.add_row(one.id, *shown, f"{one.received_at:%Y-%m-%d}")
            Console(markup=False, emoji=False).print(table)
            typer.confirm("Erase these cases for good?", abort=True, err=True)
        strays = erase_subject(database, ImageStore(settings), subject, cases, actor="cli")
    for other in others:
        typer.echo(
            f"Kept case {other.id}: the same id, with another issuer or birth date, or none."
        )
    if running:
        typer.echo("A batch is running. If it has this patient's files, erase again when it ends.")
    if not (cases or strays):
        message = "No case is this patient's. The id must match the header's, in letter case too."
        raise CxrTriageError("patient_not_found", message, status=404)
    typer.echo(f"Cases erased: {len(cases)}. Stray files erased: {strays}.")


def _ask_birth_date() -> datetime:
    while True:
        try:
            return datetime.fromisoformat(typer.prompt("Birth date (YYYY-MM-DD)", err=True).strip())
        except ValueError:
            typer.echo("That is not a date in this form.", err=True)
