"""`cxr-triage users`: invite and manage the people who sign in."""

from typing import Annotated

import typer

from cxr_triage.accounts.principal import USER_ROLES
from cxr_triage.cli._accounts import ACTOR, print_table, transaction

app = typer.Typer(name="users", help="Invite and manage people who sign in.", no_args_is_help=True)

DEFAULT_URL = "http://127.0.0.1:8000"
ROLES = "|".join(USER_ROLES)

Who = Annotated[str, typer.Argument(metavar="USER", help="A name, or an id in `users list`.")]
Url = Annotated[
    str | None,
    typer.Option(help=f"The service's address; by default CXR_TRIAGE_PUBLIC_URL or {DEFAULT_URL}."),
]


def _base_url(url: str | None) -> str:
    from cxr_triage.settings import load_settings
    from cxr_triage.settings.accounts import parse_origin

    try:
        return parse_origin(url or load_settings().public_url or DEFAULT_URL)
    except ValueError:
        raise typer.BadParameter("such as https://cxr.example.org", param_hint="--url") from None


def _print_link(link: str) -> None:
    from cxr_triage.accounts.links import LINK_HOURS

    typer.echo(f"This link sets the password. It works once, within {LINK_HOURS} hours.", err=True)
    typer.echo(link)


@app.command()
def invite(
    name: Annotated[str, typer.Argument(help="What they sign in with; reviews record it.")],
    role: Annotated[str, typer.Option(metavar=ROLES)],
    url: Url = None,
) -> None:
    """Add a user, and print the one-time link at which they choose a password."""
    from cxr_triage.accounts.users import invite_user

    with transaction() as session:
        link = invite_user(session, name, role, _base_url(url), actor=ACTOR)
    _print_link(link)


@app.command("list")
def list_() -> None:
    """List the users, disabled ones too."""
    from cxr_triage.accounts.users import describe_state, list_users

    with transaction() as session:
        users = list_users(session)
    rows = [(u.id, u.name, u.role, describe_state(u), u.signed_in_at) for u in users]
    print_table(("id", "name", "role", "state", "last sign-in (UTC)"), rows)


@app.command()
def reset(who: Who, url: Url = None) -> None:
    """Replace a user's password with a new one-time link, and print it."""
    from cxr_triage.accounts.users import find_user, reset_password

    with transaction() as session:
        link = reset_password(session, find_user(session, who), _base_url(url), actor=ACTOR)
    _print_link(link)


@app.command("role")
def set_role(who: Who, role: Annotated[str, typer.Argument(metavar=ROLES)]) -> None:
    """Change a user's role. It holds from their next request."""
    from cxr_triage.accounts.users import change_role, find_user

    with transaction() as session:
        change_role(session, user := find_user(session, who), role, actor=ACTOR)
    typer.echo(f"{user.name} now has the role {user.role}.")


@app.command()
def disable(who: Who) -> None:
    """Sign a user out and keep them out. Their reviews stay."""
    from cxr_triage.accounts.users import disable_user, find_user

    with transaction() as session:
        disable_user(session, user := find_user(session, who), actor=ACTOR)
    typer.echo(f"{user.name} is disabled and signed out.")


@app.command()
def enable(who: Who) -> None:
    """Let a disabled user sign in again."""
    from cxr_triage.accounts.users import enable_user, find_user

    with transaction() as session:
        enable_user(session, user := find_user(session, who), actor=ACTOR)
    typer.echo(f"{user.name} is enabled.")
