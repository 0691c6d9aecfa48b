"""`cxr-triage keys`: create, list and revoke API keys."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from cxr_triage.accounts.principal import Role

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

app = typer.Typer(name="keys", help="Create, list and revoke API keys.", no_args_is_help=True)

ACTOR = "cli"


@contextmanager
def _transaction() -> Iterator["Session"]:
    from cxr_triage.database import open_database
    from cxr_triage.settings import load_settings

    with closing(open_database(load_settings())) as database:
        # The default folder is relative, so say which database this is.
        typer.echo(f"Database: {database.url.set(query={})}", err=True)
        with database.writing() as session:
            yield session


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what will use it; cases record this.")],
    role: Annotated[Role, typer.Option(case_sensitive=False)],
) -> None:
    """Print a new key. It cannot be shown again."""
    from cxr_triage.accounts.keys import create_key

    with _transaction() as session:
        key = create_key(session, name, role, actor=ACTOR)
    typer.echo(key)


@app.command("list")
def list_() -> None:
    """List the keys, revoked ones too."""
    from rich.console import Console
    from rich.table import Table

    from cxr_triage.accounts.keys import list_keys

    table = Table("id", "name", "role", "created (UTC)", "revoked (UTC)", box=None)
    with _transaction() as session:
        for key in list_keys(session):
            times = (f"{t:%Y-%m-%d %H:%M}" if t else "" for t in (key.created_at, key.revoked_at))
            table.add_row(str(key.id), key.name, key.role, *times)
    Console(markup=False, emoji=False).print(table)


@app.command()
def revoke(key: Annotated[str, typer.Argument(help="Its name, or its id in `keys list`.")]) -> None:
    """Revoke a key. A running service refuses it from its next request."""
    from cxr_triage.accounts.keys import revoke_key

    with _transaction() as session:
        revoked = revoke_key(session, key, actor=ACTOR)
    typer.echo(f"Revoked key {revoked.id} ({revoked.name}).")
