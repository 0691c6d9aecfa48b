"""`cxr-triage serve`: run the service."""

import os
import shlex
import sys
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

UNENCRYPTED = (
    "Warning: other machines can reach this port, and it is not encrypted. Set "
    "CXR_TRIAGE_TLS_CERT_FILE and CXR_TRIAGE_TLS_KEY_FILE, or keep it behind a proxy with TLS."
)


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Migrate the database and serve. The first start prints a sign-in link and an admin key."""
    from cxr_triage.allocator import tune_allocator

    os.umask(0o077)
    tune_allocator()  # Before any library starts a thread.

    from cxr_triage.accounts.keys import create_first_key
    from cxr_triage.accounts.links import create_first_link
    from cxr_triage.logs import configure_logs
    from cxr_triage.operations.server import listen, load_tls, local_url, run_server
    from cxr_triage.service import create_app
    from cxr_triage.settings import load_settings

    settings = load_settings()
    configure_logs(settings.log_level)
    tls = load_tls(settings)

    # Last of all, so that a start that fails cannot use up what is shown only once.
    def welcome() -> None:
        if not (tls or ip_address(listener.getsockname()[0]).is_loopback):
            typer.echo(UNENCRYPTED)
        url = settings.public_url or local_url(listener, tls)
        with service.state.database.writing() as session:
            key = create_first_key(session, actor="service")
            link = create_first_link(session, url)
        typer.echo(_welcome(url, settings.data_dir, link, key))

    with listen(host, port) as listener:
        service = create_app(settings)
        run_server(service, listener, tls, welcome)


def _welcome(url: str, data_dir: Path, link: str | None, key: str | None) -> str:
    # As it was started, since `make run` does not put the command on the PATH.
    started_as_module = sys.argv[0].endswith(".py")
    program = [sys.executable, "-m", "cxr_triage"] if started_as_module else sys.argv[:1]
    if link:
        about_pages = f"Open this one-time link to create the first admin account:\n  {link}"
    else:
        about_pages = f"Sign in at {url}/sign-in"
    if key:
        about_key = f"Your admin key, shown only this once:\n  {key}"
    else:
        about_key = f"To get a key:\n  {shlex.join(program)} keys create NAME --role admin"
    return (
        f"\ncxr-triage is serving on {url} (API docs: {url}/docs)\n"
        f"Its data is in {data_dir}\n\n{about_pages}\n\n{about_key}\n\nTo send a radiograph:\n"
        f'  curl -H "Authorization: Bearer {key or "KEY"}" -F file=@chest.dcm {url}/api/v1/cases\n'
    )
