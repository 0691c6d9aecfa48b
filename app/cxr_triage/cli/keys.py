"""`cxr-triage keys`: create, list and revoke API keys."""

from typing import Annotated

import typer

from cxr_triage.accounts.principal import Role
from cxr_triage.cli._accounts import ACTOR, print_table, transaction

app = typer.Typer(name="keys", help="Create, list and revoke API keys.", no_args_is_help=True)


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="Who or what will use it; cases record this.")],
    role: Annotated[Role, typer.Option(case_sensitive=False)],
) -> None:
    """Print a new key. It cannot be shown again."""
    from cxr_triage.accounts.keys import create_key

    with transaction() as session:
        key = create_key(session, name, role, actor=ACTOR)
    typer.echo(key)


@app.command("list")
def list_() -> None:
    """List the keys, revoked ones too."""
    from cxr_triage.accounts.keys import list_keys

    with transaction() as session:
        rows = [(k.id, k.name, k.role, k.created_at, k.revoked_at) for k in list_keys(session)]
    print_table(("id", "name", "role", "created (UTC)", "revoked (UTC)"), rows)


@app.command()
def revoke(key: Annotated[str, typer.Argument(help="Its name, or its id in `keys list`.")]) -> None:
    """Revoke a key. A running service refuses it from its next request."""
    from cxr_triage.accounts.keys import revoke_key

    with transaction() as session:
        revoked = revoke_key(session, key, actor=ACTOR)
    typer.echo(f"Revoked key {revoked.id} ({revoked.name}).")
