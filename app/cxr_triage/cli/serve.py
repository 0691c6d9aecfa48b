"""`cxr-triage serve`: run the service."""

import os
import shlex
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from cxr_triage.errors import CxrTriageError

app = typer.Typer()

SHUTDOWN_SECONDS = 30


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
) -> None:
    """Migrate the database and serve. The first start prints an admin key."""
    from cxr_triage.allocator import tune_allocator

    os.umask(0o077)
    tune_allocator()  # Before any library starts a thread.

    import uvicorn

    from cxr_triage.accounts.keys import create_first_key
    from cxr_triage.logs import configure_logs
    from cxr_triage.service import create_app
    from cxr_triage.settings import load_settings

    settings = load_settings()
    configure_logs(settings.log_level)
    with _listen(host, port) as listener:
        service = create_app(settings)
        with service.state.database.writing() as session:
            key = create_first_key(session, actor="service")
        typer.echo(_welcome(_url(listener), settings.data_dir, key))
        config = uvicorn.Config(
            service,
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            lifespan="on",
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)
        server.run([listener])
    if not server.started:
        raise CxrTriageError("start_failed", "The service could not start. The log has the cause.")


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        message = f"Cannot listen on {host}:{port}: {error.strerror}. See --host and --port."
        raise CxrTriageError("cannot_listen", message) from None


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _welcome(url: str, data_dir: Path, key: str | None) -> str:
    # As it was started, since `make run` does not put the command on the PATH.
    started_as_module = sys.argv[0].endswith(".py")
    program = [sys.executable, "-m", "cxr_triage"] if started_as_module else sys.argv[:1]
    if key:
        about_key = f"Your admin key, shown only this once:\n  {key}"
    else:
        about_key = f"To get a key:\n  {shlex.join(program)} keys create NAME --role admin"
    return (
        f"\ncxr-triage is serving on {url} (API docs: {url}/docs)\n"
        f"Its data is in {data_dir}\n\n{about_key}\n\nTo send a radiograph:\n"
        f'  curl -H "Authorization: Bearer {key or "KEY"}" -F file=@chest.dcm {url}/api/v1/cases\n'
    )
